"""The reward margin of each pair, from models that were not fitted to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import special

from rlhf_lab.auditing.comparisons import Ballots
from rlhf_lab.auditing.crowd import Crowd
from rlhf_lab.auditing.features import Features
from rlhf_lab.auditing.rate import CommonRate, Fit
from rlhf_lab.core.records import Labels
from rlhf_lab.core.rng import Stream
from rlhf_lab.labels.evidence import Evidence
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.rewards.trainer import Trainer

FOLDS = 10
LEAST_PAIRS = 20
BATCH_SIZE = 128
LEAST_UPDATES = 80  # at each of a stage's two learning rates; a large file gets a pass at each
SUREST = 0.98  # no votes count as surer than this, so that no pair's loss is unbounded
# Differences in held-out log-likelihood
PAST_THE_BEST, LEARNED = 2.0, 6.0


@dataclass(frozen=True)
class Family:
    """A network that is fitted in stages, each with less weight decay than the one before."""

    hidden: tuple[int, ...]
    members: int
    lr: float
    decays: tuple[float, ...]


FAMILIES = (
    Family(hidden=(), members=1, lr=0.05, decays=(5, 1, 0.2, 0.04)),
    Family(hidden=(32, 32), members=2, lr=0.01, decays=(3, 1, 0.3, 0.1)),
)
STAGES = sum(len(family.decays) for family in FAMILIES)


@dataclass(frozen=True)
class View:
    margin: np.ndarray
    fit: Fit

    @classmethod
    def of(cls, margin: np.ndarray, ballots: Ballots) -> "View":
        return cls(margin, CommonRate(margin, ballots).best)


def held_out_margins(
    features: Features, ballots: Ballots, rng: Stream, advance: Callable[[int], None]
) -> np.ndarray:
    """The second side's reward less the first's; all zero if the models have learned too little.

    They come from the stage whose held-out likelihood is best, or from the families' mean.
    """
    blind = View.of(np.zeros(ballots.pairs), ballots)
    if ballots.tally.any(0).sum() < LEAST_PAIRS:
        return blind.margin
    fold, views = rng.permutation(ballots.pairs) % FOLDS, []
    for family in FAMILIES:
        best, left = None, len(family.decays)
        for view in _stages(family, features, ballots, fold, rng):
            if best is not None and view.fit.loglik < best.fit.loglik - PAST_THE_BEST:
                break
            best = view if best is None or view.fit.loglik > best.fit.loglik else best
            left -= 1
            advance(1)
        advance(left)
        views.append(best or blind)
    views.append(View.of(np.mean([view.fit.scale * view.margin for view in views], 0), ballots))
    best = max(views, key=lambda view: view.fit.loglik)
    return (best if best.fit.loglik > blind.fit.loglik + LEARNED else blind).margin


def _stages(
    family: Family, features: Features, ballots: Ballots, fold: torch.Tensor, rng: Stream
) -> Iterator[View]:
    """After each, the annotators' rates are estimated again, and weigh their votes in the next."""
    pairs = features.pairs.to(rng.device)
    trainers = [_trainer(family, features, rng) for _ in range(FOLDS)]
    voted = torch.from_numpy(ballots.tally.any(0)).to(rng.device)
    view = View(np.zeros(ballots.pairs), Fit(rate=0.1, scale=1.0))
    for decay in family.decays:
        second = special.expit(Crowd(ballots, view.margin, view.fit, rounds=5).evidence())
        target = np.stack([1 - second, second], -1).clip(1 - SUREST, SUREST)[:, None]
        labels = Labels(
            pairs, torch.from_numpy(target).float().to(rng.device), voted, fold, fold < 0
        )
        margin = labels.target.new_zeros(len(pairs))
        for held_out, trainer in enumerate(trainers):
            trainer.optimiser.weight_decay = decay
            for lr in family.lr, family.lr / 5:
                trainer.lr = lr
                trainer.fit(replace(labels, mask=(voted & (fold != held_out))[:, None]))
            own = fold == held_out
            margin[own] = trainer.net.log_probs(pairs[own]).diff().mean(0).flatten()
        view = View.of(margin.double().cpu().numpy() * ~features.alike, ballots)
        yield view


def _trainer(family: Family, features: Features, rng: Stream) -> Trainer:
    with rng.initialising():
        net = RewardEnsemble(features.spec, family.members, family.hidden, normalise=features.raw)
    net.calibrate_on_items(features.pairs)
    updates = max(LEAST_UPDATES, len(features.pairs) // BATCH_SIZE)
    net.to(rng.device)
    return Trainer(
        net, Evidence(), rng, batch_size=BATCH_SIZE, max_passes=updates, max_updates=updates
    )
