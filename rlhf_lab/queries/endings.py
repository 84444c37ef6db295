"""Pairs that show what an ending is worth."""

import torch
from torch import Tensor

from rlhf_lab.core.preference_model import PreferenceModel
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import Stream

USUAL_SHARE, SHARE_AMONG_TIES = 0.4, 0.9  # of a round
MOSTLY_TIES = 0.8
CANDIDATES = 10  # for each pair that is asked about


def ending_share(labels: Labels | None) -> float:
    """How much of a round to spend on endings. Where other pairs tie, it is nearly all."""
    if labels is None:
        return USUAL_SHARE
    ended = labels.items.terminated
    others = labels if ended is None else labels[~ended.any(-1)]
    return SHARE_AMONG_TIES if others.tied.sum() > MOSTLY_TIES * others.mask.sum() else USUAL_SHARE


def ending_pairs(
    replay: ReplayBuffer, count: int, lengths: tuple[int, int], history: int, rng: Stream
) -> Segments:
    """Random pairs of three kinds, with their sides shuffled.

    Two endings price a step, and rank the ways to end. A short ending beside a long segment that
    goes on shows what an ending outweighs, and a long one beside a short one what it makes up for.
    """
    short, long = lengths
    starts, ends = replay.starts_and_endings(long, history)
    near, ends_soon = replay.starts_and_endings(short, history)
    kind = rng.integers(3, count)

    def draw(among: Tensor) -> Tensor:
        among = among if len(among) else starts[ends]
        return among[rng.integers(len(among), count)]

    ending = torch.where(kind == 1, draw(near[ends_soon]), draw(starts[ends]))
    others = torch.stack([draw(starts[ends]), draw(starts[~ends]), draw(near[~ends_soon])])
    rows = torch.arange(count, device=kind.device)
    pairs = replay.segments(torch.stack([ending, others[kind, rows]], 1), long, endings=True)
    assert pairs.terminated is not None
    cut = (kind == 2) & pairs.mask[:, 1, short:].any(-1)
    pairs.mask[cut, 1, short:], pairs.terminated[cut, 1] = False, False
    sides = (rng.integers(2, count, 1) + torch.arange(2, device=rows.device)) % 2
    return pairs[rows[:, None], sides][pairs.id[:, 0] != pairs.id[:, 1]]


def pick_endings(count: int, candidates: Segments, model: PreferenceModel) -> Segments:
    """Half at random, and then the closest contests between an ending and going on.

    An ending that always wins is known only to be worth more than the best that it has beaten.
    """
    drawn, rest = candidates[: count // 2], candidates[count // 2 :]
    if not len(rest):
        return drawn
    assert rest.terminated is not None
    lead = model.all_logits(rest).mean(0).diff().abs().flatten()
    order = lead.masked_fill(rest.terminated.all(-1), torch.inf).argsort(stable=True)
    return Segments.join([drawn, rest[order[: count - len(drawn)]]])
