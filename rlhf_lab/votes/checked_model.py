"""What a few checked items teach about all the others."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.core.intervals import score_interval
from rlhf_lab.votes.predictions import Predictions
from rlhf_lab.votes.table import VoteTable

# The prior spread of what a group of features adds to the log-odds.
SPREADS = {"annotators": 1.0, "length": 0.5, "formatting": 0.3, "likeness": 0.3, "position": 0.3}
OTHER_SPREAD = 0.7  # of any other group
PRIOR_WEIGHTS = 2.0  # how many well-determined weights each of those priors is worth
TRUST = 0.5  # before any check: the share of the label model's log-odds that is believed
LINEAR_ODDS = 3.0  # log-odds beyond this grow only slowly, since votes are seldom independent
ANNOTATORS = 50  # the busiest get a weight of their own
FEW_CLASSES = 10  # with more, a hundred checks cannot show which are taken for which
STEPS, PIECE = 15, 2**15


class CheckedModel:
    """Learns from checked items what the votes, the model and other evidence are worth.

    Votes cannot show an error that they share. This is a Bayesian logistic regression of the true
    choice on the label model's verdict, its parts, each annotator's votes, and any covariates.
    Annotators who err together share one weight between them, and a leaning to length gets a
    weight against it. Each group of features has a prior spread, which the checks adjust (MacKay,
    1992, "The evidence framework applied to classification networks").

    Args:
        votes: Those that are evidence.
        held_out: For its amounts and covariates.
        prior: [items, choices], the log-probabilities by the held-out predictions alone.
        pooled: [items, choices], the log-likelihood of each item's votes.
    """

    def __init__(
        self, votes: VoteTable, held_out: Predictions, prior: np.ndarray, pooled: np.ndarray
    ) -> None:
        gaps = prior + pooled - (prior + pooled).max(1, keepdims=True)
        singles = {
            "verdict": LINEAR_ODDS * np.arcsinh(gaps / LINEAR_ODDS),
            "model": prior,
            "votes": pooled,
            "count": np.log(votes.tally + 0.5),
        } | {name: np.log1p(amount) for name, amount in held_out.amounts.items()}
        arrays = {name: x[..., None] for name, x in singles.items()} | _from_votes(votes)
        groups = {
            name: torch.tensor(x, dtype=torch.float32)
            for name, x in (arrays | held_out.covariates).items()
        }
        groups = {name: x - x.mean(1, keepdim=True) for name, x in groups.items()}
        sizes = {name: _size(x) for name, x in groups.items()}
        names = [name for name in groups if sizes[name] > 1e-6 or name == "verdict"]
        self.features = torch.cat([groups[n] / max(sizes[n], 1e-6) for n in names], -1)
        widths = torch.tensor([groups[name].shape[-1] for name in names])
        self.group = torch.repeat_interleave(widths)  # of each feature
        trusted = TRUST * sizes["verdict"]
        spreads = [max(trusted, 0.1), *(SPREADS.get(name, OTHER_SPREAD) for name in names[1:])]
        self.first_variances = torch.tensor(spreads).double() ** 2
        self.mean = trusted * (self.group == 0).double()

    def fit(self, items: np.ndarray, choices: np.ndarray) -> Self:
        """Newton's method, for a Gaussian posterior. Each checked item comes once."""
        checked, truth = torch.from_numpy(items), torch.from_numpy(choices)
        self.checked, self.truth, self.weights = checked, truth, self.mean
        self.covariance = self.first_variances[self.group].diag()
        x, variances = self.features[checked].double(), self.first_variances
        for step in range(STEPS if len(checked) else 0):
            chance = (x @ self.weights).softmax(-1)
            apart = x - (chance[..., None] * x).sum(1, keepdim=True)
            precision = 1 / variances[self.group]
            curvature = torch.einsum("ik,ikf,ikg->fg", chance, apart, apart) + precision.diag()
            self.covariance = curvature.inverse()
            slope = apart.take_along_dim(truth[:, None, None], 1).sum((0, 1))
            move = self.covariance @ (slope - precision * (self.weights - self.mean))
            self.weights = self.weights + move / max(1, _size(x @ move[:, None]) / 2)  # damped
            if step > 1:
                determined = self.group.bincount(1 - precision * self.covariance.diag())
                squares = self.group.bincount((self.weights - self.mean) ** 2)
                variances = squares + PRIOR_WEIGHTS * self.first_variances
                variances = variances / (determined + PRIOR_WEIGHTS)
        return self

    def predictions(self) -> np.ndarray:
        """[items, choices]. A checked item is predicted as if its own check had been left out."""
        weights, covariance = self.weights.float(), self.covariance.float()
        logits = self.features @ weights
        variance = torch.cat([(x @ covariance * x).sum((1, 2)) for x in self.features.split(PIECE)])

        # One Newton step away from the fit undoes a check.
        x = self.features[self.checked]
        chance, spread = logits[self.checked].softmax(-1), x @ covariance @ x.mT
        one = torch.eye(chance.shape[-1])
        curvature = chance.diag_embed() - chance[..., None] * chance[:, None]
        spread = spread @ (one - curvature @ spread).inverse()
        logits[self.checked] -= (spread @ (one[self.truth] - chance)[..., None])[..., 0]
        variance[self.checked] = spread.diagonal(dim1=1, dim2=2).sum(-1).clamp(min=0)

        # Doubt about the weights draws a prediction towards even odds.
        variance *= 2 / (logits.shape[-1] - 1)
        return (logits / (1 + math.pi / 8 * variance[:, None]).sqrt()).double().softmax(-1).numpy()

    def annotators(self, votes: VoteTable, posterior: np.ndarray) -> np.ndarray:
        """[annotators, 3]: each one's error rate on these votes, and the ends of its interval.

        That allows for how few votes each has, and for doubt about the weights.
        """
        chances = torch.from_numpy(posterior).float()
        totals = torch.zeros(votes.annotators, 2 + len(self.weights))
        columns = votes.item, votes.choice[:, None], votes.annotator
        for item, choice, who in zip(
            *(torch.from_numpy(x).split(PIECE) for x in columns), strict=True
        ):
            chance, x = chances[item], self.features[item]
            right = chance.gather(1, choice)
            apart = x.take_along_dim(choice[..., None], 1)[:, 0] - (chance[..., None] * x).sum(1)
            totals.index_add_(
                0, who, torch.cat([torch.ones_like(right), 1 - right, right * apart], 1)
            )
        count = totals[:, 0].clamp(min=1)
        rates, slopes = (totals[:, 1] / count).clamp(0, 1), totals[:, 2:] / count[:, None]
        doubt = (slopes @ self.covariance.float() * slopes).sum(1)
        spread = (rates * (1 - rates)).clamp(min=1e-3)
        effective_count = spread / (spread / count + doubt)
        return np.stack([rates.numpy(), *score_interval(rates.numpy(), effective_count.numpy())], 1)


def _from_votes(votes: VoteTable) -> dict[str, np.ndarray]:
    """[items, choices, features] each: who voted, and what their votes may lean to."""
    one, counts = np.eye(votes.choices, dtype=np.float32), votes.tally.sum(1).clip(min=1)[:, None]
    share, cast = votes.tally / counts, np.bincount(votes.annotator, minlength=1)
    place = np.argsort(-cast, stable=True).argsort()[votes.annotator]
    busy = votes.subset(place < ANNOTATORS)
    own = np.zeros((votes.items, min(len(cast), ANNOTATORS), votes.choices), np.float32)
    np.add.at(own, (busy.item, place[place < ANNOTATORS]), one[busy.choice] - share[busy.item])
    found = {"annotators": own.transpose(0, 2, 1)}  # how far each departs from the item's votes
    if not votes.pairs:  # some classes are given too often, or for one another
        found["classes"] = np.broadcast_to(one, (votes.items, *one.shape))
        if votes.choices <= FEW_CLASSES:
            confusions = np.einsum("ij,kl->ikjl", share, one)
            found["confusions"] = confusions.reshape(votes.items, votes.choices, -1)
    elif votes.sided:
        shown_first = np.stack([votes.by_item(votes.mirrored == side) for side in (0, 1)], 1)
        found["position"] = (shown_first / counts)[..., None]
    return found


def _size(features: Tensor) -> float:
    """The typical distance between two choices of an item."""
    return float((2 * features.float().var(1).sum(-1).mean()).sqrt())
