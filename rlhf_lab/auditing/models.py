"""Held-out logits, [items, choices]: no model is fitted to the item that it judges."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.auditing.features import Features
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.rng import Stream
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.rewards.cross_validation import CrossValidation
from rlhf_lab.votes.table import VoteTable

FOLDS, HIDDEN, PENALTY = 10, (16, 16), 0.1
ROUNDS, BATCH_SIZE = 8, 64
LEAST_UPDATES = 40  # in a round; a large file gets two passes in all
LEAST_ITEMS = 20
MOST_VOTES = 100_000  # to fit the network to, drawn at random; every vote is judged
MOST_ITEMS = 20_000  # the same for the regression
PIECE = 2**14  # pairs to score at a time
REGRESSION_FOLDS, STRENGTHS = 5, (0.1, 1.0, 10.0, 100.0)  # scikit-learn's C


class _ByPair(CrossValidation):
    def folds(self, items: Segments) -> Tensor:
        """By the sides' numbers, which unlike their content do not depend on its units."""
        low, high = items.id.sort(1).values.T
        return (low * 40503 + high) % 2**31 * 2654435761 % 2**32 // 2**16 % self.net.members


def network(
    features: Features, votes: VoteTable, rng: Stream, advance: Callable[[int], None]
) -> np.ndarray:
    """By `adaptive`'s ensemble."""
    logits = np.zeros((votes.items, 2))
    if votes.tally.any(1).sum() < LEAST_ITEMS:
        return logits
    if len(votes) > MOST_VOTES:
        votes = votes.subset(rng.permutation(len(votes))[:MOST_VOTES].cpu().numpy())
    target = torch.tensor(0.5 + (np.eye(2)[votes.choice] - 0.5) * votes.lead[:, None]).float()
    every, who = torch.ones(len(votes), 1, dtype=torch.bool), torch.from_numpy(votes.annotator)
    labels = Labels(features.take(votes.item), target[:, None], every, who, ~every[:, 0])
    labels, trainer = labels.to(rng.device), _trainer(features, len(labels), rng)
    # One member judges each pair, so it is the mean over the rounds that steadies the margin.
    for _ in range(ROUNDS):
        trainer.fit(labels)
        for start in range(0, votes.items, PIECE):
            pairs = features.take(piece := slice(start, start + PIECE)).to(rng.device)
            logits[piece] += trainer.held_out(pairs, trainer.folds(pairs))[:, 0].cpu().numpy()
        advance(1)
    return logits / ROUNDS


def regression(x: np.ndarray, votes: VoteTable, rng: Stream) -> np.ndarray:
    """Logistic, at the strength that explains the held-out votes best.

    `x` is [items, features]: for a pair, its second side's less its first's.
    """
    from sklearn.linear_model import LogisticRegression  # which takes a while

    tally, place = votes.tally, rng.permutation(votes.items).cpu().numpy()
    tried, fold = np.zeros((len(STRENGTHS), *tally.shape)), place % REGRESSION_FOLDS
    for held in range(REGRESSION_FOLDS if tally.any(1).sum() >= LEAST_ITEMS else 0):
        item, choice = np.nonzero(tally * ((fold != held) & (place < MOST_ITEMS))[:, None])
        model = LogisticRegression(fit_intercept=not votes.pairs, max_iter=1000, warm_start=True)
        for logits, strength in zip(tried, STRENGTHS, strict=True) if len(set(choice)) > 1 else ():
            model.set_params(C=strength).fit(x[item], choice, sample_weight=tally[item, choice])
            chances = np.zeros_like(logits[fold == held])
            chances[:, model.classes_] = model.predict_proba(x[fold == held])
            logits[fold == held] = np.log(chances + 1e-4)
    return max(tried, key=lambda logits: (tally * logits).sum())


def _trainer(features: Features, labels: int, rng: Stream) -> _ByPair:
    with rng.initialising():
        net = RewardEnsemble(features.spec, FOLDS, HIDDEN, normalise=False, sparse=True)
    updates = max(LEAST_UPDATES, 2 * labels // (ROUNDS * BATCH_SIZE))
    trainer = _ByPair(
        net.to(rng.device),
        Adaptive(),
        rng,
        batch_size=BATCH_SIZE,
        max_epochs=updates,
        max_updates=updates,
        penalty=PENALTY,
    )
    trainer.set_rounds(ROUNDS)
    return trainer
