"""The label model, anchored by a few items whose true choice is known."""

import math
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from rlhf_lab.core.intervals import score_interval
from rlhf_lab.core.records import Labels
from rlhf_lab.denoisers.label_model import LabelModel, takes_a_side

# The prior spread of what a group of features adds to the log-odds.
SPREADS = {"annotators": 1.0, "length": 0.5, "formatting": 0.3, "likeness": 0.3, "position": 0.3}
OTHER_SPREAD = 0.7  # of any other group
PRIOR_WEIGHTS = 2.0  # how many well-determined weights each of those priors is worth
TRUST = 0.5  # before any check: the share of the label model's log-odds that is believed
SOFTEST = 3.0  # log-odds beyond this grow only slowly, since votes are seldom independent
ANNOTATORS = 50  # the busiest get a weight of their own
LEAST_CHECKS = 10  # of items with votes; fewer say too little about the others
STEPS, PIECE = 15, 2**15


class CheckedModel:
    """Learns from checked items what the votes, the model and other evidence are worth.

    Votes cannot show an error that they share. This is a Bayesian logistic regression of the true
    choice on the label model's verdict, its parts, each annotator's votes, and any covariates.
    Annotators who err together share one weight between them, and a leaning to length gets a
    weight against it. Each group of features has a prior spread, which the checks adjust (MacKay,
    1992, "The evidence framework applied to classification networks").

    Example:
        >>> model = LabelModel().fit(logits, labels, item)
        >>> anchored = CheckedModel(model, logits, labels, item, {"length": lengths})
        >>> anchored.fit(checked_items, true_choices).posterior()

    Args:
        model: Fitted to the next three arguments.
        logits: [items, 1, K], held out.
        labels: The noisy votes, with one position each.
        item: Each vote's item.
        covariates: Groups of features by name, each [items, K, features].
    """

    def __init__(
        self,
        model: LabelModel,
        logits: Tensor,
        labels: Labels,
        item: Tensor,
        covariates: Mapping[str, Tensor],
    ) -> None:
        prior, pooled = model.prior(logits)[:, 0], model.pooled(logits, labels, item)[:, 0]
        gaps = prior + pooled - (prior + pooled).amax(-1, keepdim=True)
        verdict = SOFTEST * (gaps / SOFTEST).asinh()
        tally, own = _tallies(labels, item, len(logits))
        singles = {
            "verdict": verdict,
            "model": prior,
            "votes": pooled,
            "count": (tally + 0.5).log(),
        }
        groups = {name: x[..., None] for name, x in singles.items()} | {"annotators": own}
        groups |= covariates
        sizes = {name: _size(x) for name, x in groups.items()}
        names = [name for name in groups if sizes[name] > 1e-6 or name == "verdict"]
        self.features = torch.cat([_centred(groups[n]) / max(sizes[n], 1e-6) for n in names], -1)
        widths = torch.tensor([groups[name].shape[-1] for name in names], device=item.device)
        self.group = torch.repeat_interleave(widths)  # of each feature
        trusted = TRUST * sizes["verdict"]
        spreads = [max(trusted, 0.1), *(SPREADS.get(name, OTHER_SPREAD) for name in names[1:])]
        self.first_variances = verdict.new_tensor(spreads).double() ** 2
        self.mean = trusted * (self.group == 0).double()
        self.weights, self.covariance = self.mean, self.first_variances[self.group].diag()
        self.checked = self.truth = item[:0]

    def fit(self, checked: Tensor, truth: Tensor) -> Self:
        """Newton's method, for a Gaussian posterior. Each checked item comes once."""
        self.checked, self.truth, self.weights = checked, truth, self.mean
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

    def posterior(self) -> Tensor:
        """[items, K]: the chance of each choice being the true one. A checked item's is 0 or 1."""
        return self._with_checks(self.predictions())

    def predictions(self) -> Tensor:
        """The same, but a checked item is predicted as if its own check had been left out."""
        weights, covariance = self.weights.float(), self.covariance.float()
        logits = self.features @ weights
        variance = torch.cat([(x @ covariance * x).sum((1, 2)) for x in self.features.split(PIECE)])

        # One Newton step away from the fit undoes a check.
        x = self.features[self.checked]
        chance, spread = logits[self.checked].softmax(-1), x @ covariance @ x.mT
        one = torch.eye(chance.shape[-1], device=chance.device)
        curvature = chance.diag_embed() - chance[..., None] * chance[:, None]
        spread = spread @ (one - curvature @ spread).inverse()
        logits[self.checked] -= (spread @ (one[self.truth] - chance)[..., None])[..., 0]
        variance[self.checked] = spread.diagonal(dim1=1, dim2=2).sum(-1).clamp(min=0)

        # Doubt about the weights draws a prediction towards even odds.
        variance *= 2 / (logits.shape[-1] - 1)
        return (logits / (1 + math.pi / 8 * variance[:, None]).sqrt()).softmax(-1)

    def annotator_rates(self, labels: Labels, item: Tensor) -> Tensor:
        """[annotators, 3]: each one's error rate on these labels, and the ends of its interval.

        That allows for how few labels each has, and for doubt about the weights.
        """
        posterior, rows = self.posterior(), takes_a_side(labels)[:, 0].nonzero()[:, 0]
        totals = posterior.new_zeros(int(labels.annotator.max()) + 1, 2 + len(self.weights))
        for piece in rows.split(PIECE):
            chance, x = posterior[item[piece]], self.features[item[piece]]
            choice = labels.target[piece].argmax(-1)
            right = chance.gather(1, choice)
            apart = x.take_along_dim(choice[..., None], 1)[:, 0] - (chance[..., None] * x).sum(1)
            each = torch.cat([torch.ones_like(right), 1 - right, right * apart], 1)
            totals.index_add_(0, labels.annotator[piece], each)
        count = totals[:, 0].clamp(min=1)
        rates, slopes = totals[:, 1] / count, totals[:, 2:] / count[:, None]
        doubt = (slopes @ self.covariance.float() * slopes).sum(1)
        spread = (rates * (1 - rates)).clamp(min=1e-3)
        worth = spread / (spread / count + doubt)  # in labels
        ends = score_interval(rates.clamp(0, 1).cpu().numpy(), worth.cpu().numpy())
        return torch.stack([rates, *map(rates.new_tensor, ends)], 1)

    def _with_checks(self, chances: Tensor) -> Tensor:
        chances[self.checked] = torch.eye(chances.shape[-1], device=chances.device)[self.truth]
        return chances


def _tallies(labels: Labels, item: Tensor, items: int) -> tuple[Tensor, Tensor]:
    """Votes for each choice, [items, K]; and how far each annotator's depart from them."""
    said = labels.target[:, 0].float() * takes_a_side(labels)
    tally = said.new_zeros(items, said.shape[-1]).index_add_(0, item, said)
    share = tally / tally.sum(-1, keepdim=True).clamp(min=1)
    departure = (said - share[item]) * takes_a_side(labels)
    place = labels.annotator.bincount().argsort(descending=True, stable=True).argsort()
    busy, count = place[labels.annotator] < ANNOTATORS, min(len(place), ANNOTATORS)
    own = said.new_zeros(items, count, said.shape[-1])
    own.index_put_((item[busy], place[labels.annotator[busy]]), departure[busy], accumulate=True)
    return tally, own.mT


def _centred(features: Tensor) -> Tensor:
    return features.float() - features.float().mean(1, keepdim=True)


def _size(features: Tensor) -> float:
    """The typical distance between two choices of an item."""
    return float((2 * features.float().var(1).sum(-1).mean()).sqrt())
