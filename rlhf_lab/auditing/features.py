"""What the audit's reward models see of each distinct pair."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.records import Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.preferences.base import TextPreferences, TrajectoryPreferences
from rlhf_lab.text.chat import latest_turns
from rlhf_lab.text.encoder import TextEncoder

PIECE = 512  # texts between reports of progress
PROMPT_CHARACTERS = 1  # that are read, for each of `max_tokens`: about a quarter as much
EMBEDDING_SIZE = 0.3  # of a coordinate, beside the two plain features' 1
CONTENT = 64  # the main directions of the content, which checks may weigh
WILD = 5  # times the width of a feature's middle 98%, beyond either end of it
LIMIT = 10.0  # standard deviations
MARKUP = r"\n", r"(?m)^\s*(?:[-*•]|\d+[.)])\s", r"(?m)^#+ |\*\*|```"  # lines, lists, emphasis


@dataclass(frozen=True)
class Features:
    sides: Segments  # each distinct side, once
    index: np.ndarray  # [pairs, 2], into those
    spec: Spec
    totals: np.ndarray | None  # [sides, features], for a linear model. Pictures have none
    traits: dict[str, np.ndarray]  # [sides, ...] each: what annotators may misjudge
    alike: np.ndarray  # [pairs]: the sides differ, but not in anything that the encoder reads

    def take(self, pairs: np.ndarray | slice) -> Segments:
        """[pairs, 2, step, ...]. A side's id is its number."""
        return self.sides[torch.from_numpy(self.index[pairs])]


def trajectory_features(file: TrajectoryPreferences, index: np.ndarray) -> Features:
    first = torch.from_numpy(np.unique(file.sides, return_index=True)[1])
    sides, spec = replace(file.pairs[first // 2, first % 2], id=torch.arange(len(first))), file.spec
    traits, totals = {"length": sides.lengths().numpy()}, None
    if not spec.pixels:
        action = ActionSpace(spec).features(sides.action) if spec.choices else sides.action
        inputs = torch.cat([sides.obs, action], -1)
        inputs[sides.mask] = _robustly_scaled(inputs[sides.mask])
        obs, action = inputs.split([sides.obs.shape[-1], action.shape[-1]], -1)
        unbounded = [np.inf] * action.shape[-1]
        sides = replace(sides, obs=obs, action=action)
        spec = Spec(obs.shape[2:], low=tuple(-x for x in unbounded), high=tuple(unbounded))
        summed = _standardised((inputs * sides.mask[..., None]).sum(1))
        traits["content"], totals = _main_directions(summed, index), summed.numpy()
    return Features(sides, index, spec, totals, traits, np.zeros(len(index), bool))


def text_features(
    file: TextPreferences,
    index: np.ndarray,
    encoder: TextEncoder,
    advance: Callable[[int], None],
) -> Features:
    """A response is one step, which observes its embedding, length and likeness to the prompt."""
    texts = _texts_to_read(file, encoder.max_tokens)
    vectors = embed(texts, encoder, advance)
    prompts, responses = torch.from_numpy(file.parts).T
    counts = [[len(t), *(len(re.findall(mark, t)) for mark in MARKUP)] for t in file.texts]
    lengths, markup = torch.tensor(counts)[responses].split([1, len(MARKUP)], 1)
    pieces = zip(prompts.split(PIECE), responses.split(PIECE), strict=True)
    likeness = torch.cat([(vectors[p] * vectors[r]).sum(1, keepdim=True) for p, r in pieces])
    alike = np.equal(*encoder.digests(texts)[file.parts[index, 1]].T)
    vectors = _half_whitened(vectors[responses])
    traits = {
        "length": lengths[:, 0].numpy(),
        "markup": markup.sum(1).numpy(),
        "formatting": _standardised(markup.log1p()).numpy(),
        "likeness": likeness.numpy(),
        "content": _main_directions(vectors, index),
    }
    obs = torch.cat([vectors, _standardised(lengths.log1p()), _standardised(likeness)], 1)[:, None]
    mask = torch.ones(len(obs), 1, dtype=torch.bool)
    sides, spec = Segments(obs, obs[..., :0], mask, torch.arange(len(obs))), Spec(obs.shape[2:])
    return Features(sides, index, spec, obs[:, 0].numpy(), traits, alike)


def embed(texts: Sequence[str], encoder: TextEncoder, advance: Callable[[int], None]) -> Tensor:
    vectors = torch.empty(len(texts), encoder.size)
    for at in range(0, len(texts), PIECE):
        piece = texts[at : at + PIECE]
        vectors[at : at + PIECE] = functional.normalize(encoder(piece), dim=1)
        encoder.release()
        advance(len(piece))
    return vectors


def _texts_to_read(file: TextPreferences, max_tokens: int) -> list[str]:
    """A prompt only gives a response's likeness to it, so the start of its latest turns will do."""
    texts, room = list(file.texts), PROMPT_CHARACTERS * max_tokens
    for at in np.setdiff1d(*file.parts.T):
        texts[at] = latest_turns(texts[at], lambda turns: len(turns) <= room)[:room]
    return texts


def _robustly_scaled(steps: Tensor) -> Tensor:
    """Standardised whatever the units, once each wild cell is brought in to its column's range."""
    values = steps.double().numpy()
    for column in values.T:
        centre = np.median(column)
        low, high = np.quantile(column, [0.01, 0.99])
        unusual = np.abs(column[column != centre] - centre)
        width = high - low or (np.median(unusual) if len(unusual) else 0)  # as of a rare flag
        tame = column[(low - WILD * width <= column) & (column <= high + WILD * width)]
        column.clip(tame.min(), tame.max(), out=column)
    return _standardised(torch.from_numpy(values)).clamp(-LIMIT, LIMIT).float()


def _standardised(values: Tensor) -> Tensor:
    """A column that never varies becomes 0."""
    varies = values.amax(0) > values.amin(0)
    return torch.where(varies, (values - values.mean(0)) / values.std(0, correction=0), 0)


def _main_directions(vectors: Tensor, pairs: np.ndarray) -> np.ndarray:
    """The vectors, along the directions in which the two sides of a pair differ most."""
    gaps = (vectors[piece].diff(dim=1)[:, 0] for piece in torch.from_numpy(pairs).split(PIECE))
    _, axes = torch.linalg.eigh(sum((gap.T @ gap).double() for gap in gaps))
    return (vectors @ axes[:, -CONTENT:].float()).numpy()


def _half_whitened(vectors: Tensor) -> Tensor:
    """Topic fills an embedding's main directions. Left alone they would drown the rest; levelled
    fully, the faintest would be noise."""
    vectors -= vectors.mean(0)
    variances, axes = torch.linalg.eigh((vectors.T @ vectors).double() / len(vectors))
    spreads = variances.clamp(min=1e-4 * float(variances.mean()) + 1e-20).sqrt()
    return vectors @ (axes * (spreads * spreads.mean()).rsqrt() * EMBEDDING_SIZE).float()
