"""How annotators err, as far as votes and held-out predictions can show it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.votes.table import VoteTable

SCALES = torch.from_numpy(np.geomspace(0.05, 128, 48)).float()  # for logits of unit size
# At a scale of 1 a model is right on two pairs in three. Less takes 8 nats of evidence to believe.
SCALE_PRIOR = -8 * (SCALES < 1).double()
ANGLES = torch.linspace(0, torch.pi / 2, 201)
RATES, EDGES = ANGLES[1::2].sin() ** 2, ANGLES[::2].sin() ** 2  # finest near 0 and 1
OUTLIERS = 0.2  # the prior share of annotators who may have any rate, however the others do
PRIOR_ANNOTATORS = 5  # how many annotators that prior is worth, beside those in the data
ROUNDS = 12  # of belief propagation
HALF_CHI_SQUARE = 1.92  # the drop in log-likelihood at the ends of a 95% interval
PEAK = 8  # sharpens a profile likelihood, so that its mean is its peak, between the grid's rates
PIECE = 4096  # votes at a time, so that a million need little memory


class LabelModel:
    """Tells annotators' errors from a model's own, and gives each annotator an error rate.

    An item's true choice is drawn from softmax(scale · logits). An annotator is wrong at a rate of
    their own, and then names any other choice alike. This is the one-coin model of Dawid and Skene
    (1979), with the logits as each item's prior. The model's mistakes fade as its logits grow and
    noise does not, which tells scale and rates apart. Both are summed out on grids.

    A soft label counts for the side that it takes, in proportion to its lead.

    Args:
        votes: At least one must be evidence.
        logits: [items, choices], held out.
        common: Fit one rate for all annotators.
        heavy_tails: Allow for a model that is often wrong even where it is sure.

    Attributes:
        slope: Times the logits, gives the log-probabilities of the true choice.
        rates: Each annotator's error rate; `noise_rate` is their mean over the votes.
        profile: The log-likelihood of each of `RATES` that beats guessing, were it everyone's.
        evidence: The log-likelihood of the votes, summed over all scales and rates.
    """

    def __init__(
        self, votes: VoteTable, logits: np.ndarray, common: bool = False, heavy_tails: bool = False
    ) -> None:
        self.votes = votes = votes.counted
        self.item, self.annotator = torch.from_numpy(votes.item), torch.from_numpy(votes.annotator)
        self.choice = functional.one_hot(torch.from_numpy(votes.choice), votes.choices).float()
        self.lead = torch.from_numpy(votes.lead).float()[:, None]
        centred = torch.from_numpy(logits - logits.mean(1, keepdims=True)).float()
        self.size = max(float(2 * centred[self.item].square().mean().sqrt()), 1e-12)
        self.logits, self.heavy_tails = centred / self.size, heavy_tails
        self.scales = SCALES if centred.any() else SCALES[:1]

        # Votes cannot tell a reward from its opposite, so people as a whole must beat guessing.
        guessing = 1 - 1 / votes.choices
        table = self._common_table(RATES[sensible := guessing > RATES].double())
        self.profile, ruled_out = table.amax(0), (0, int((~sensible).sum()))
        everyone = functional.pad(table, ruled_out, value=-torch.inf)[:, None]
        everyone -= sensible.sum().log()
        self._sum_out_scale(everyone)
        if not common and len(self.annotator.unique()) > 1:
            usual = (-RATES / self.noise_rate).softmax(0) * sensible
            prior = (1 - OUTLIERS) * usual / usual.sum() + OUTLIERS / len(RATES)
            if len(self.item.unique()) < len(votes):
                self._propagate(prior)
            else:
                each = [self._by_annotator(self._right(self._scaled(s))) for s in self.scales]
                self._sum_out_scale(torch.stack(each) + prior.log())
            if self.noise_rate >= guessing:
                self._sum_out_scale(everyone)
        self.slope = self.scale / self.size

    def log_likelihood(self, mean_rate: float | None = None) -> np.ndarray:
        """[items, choices]: of each item's votes, under each true choice.

        With `mean_rate`, all annotators' rates are first scaled to have that mean.
        """
        rates = self.rates * (1 if mean_rate is None else mean_rate / self.noise_rate)
        each = self._vote_log_likelihood(rates.clamp(1e-9, 1 - 1e-6)[self.annotator])
        return self._by_item(each).double().numpy()

    def annotators(self) -> np.ndarray:
        """[annotators, 3]: each one's rate, and the ends of its 95% credible interval."""
        below = (self.beliefs.cumsum(1)[:, None] < torch.tensor([[0.025], [0.975]])).sum(-1)
        ends = EDGES[(below + torch.arange(2)).clamp(max=len(RATES))]
        return torch.cat([self.rates[:, None], ends], 1).double().numpy()

    def likeliest_rate(self) -> float:
        """The posterior mean is too low: a weak model with little noise is hard to rule out."""
        return float((PEAK * self.profile).softmax(0) @ RATES[: len(self.profile)].double())

    def profile_interval(self) -> tuple[float, float]:
        """The common rates that the profile likelihood does not rule out."""
        allowed = (self.profile > self.profile.max() - HALF_CHI_SQUARE).nonzero()[:, 0]
        return float(EDGES[allowed[0]]), float(EDGES[allowed[-1] + 1])

    def _scaled(self, scale: Tensor | float, logits: Tensor | None = None) -> Tensor:
        logits = scale * (self.logits if logits is None else logits)
        return (logits - logits.amax(-1, keepdim=True)).asinh() if self.heavy_tails else logits

    def _common_table(self, rates: Tensor) -> Tensor:
        """[scale, rate]: the log-likelihood of all votes, were there one rate for everyone."""
        tally = self._by_item(self.choice * self.lead)
        right, wrong = (1 - rates).log(), (rates / (self.votes.choices - 1)).log()
        table = rates.new_zeros(len(self.scales), len(rates))
        pieces = (x[tally.any(-1)].split(PIECE // 32) for x in (self.logits, tally))
        for logits, count in zip(*pieces, strict=True):
            prior = self._scaled(self.scales[:, None], logits[:, None]).softmax(-1).clamp(min=1e-30)
            against = count.sum(-1, keepdim=True) - count
            given = count[..., None] * right + against[..., None] * wrong  # [item, choice, rate]
            most = given.amax(1, keepdim=True)
            table += (prior @ (given - most).exp().float()).log_().sum(0) + most.sum(0)
        return table

    def _by_item(self, values: Tensor) -> Tensor:
        return torch.zeros_like(self.logits).index_add_(0, self.item, values)

    def _confused(self, right: Tensor, rate: Tensor) -> Tensor:
        """The chance of a vote, given the chance that it names the true choice."""
        return right * (1 - rate) + (1 - right) * rate / (self.votes.choices - 1)

    def _vote_log_likelihood(self, rate: Tensor) -> Tensor:
        """[votes, choices]: under each true choice, at each vote's own error rate."""
        return self.lead * self._confused(self.choice, rate[:, None]).log()

    def _right(self, logits: Tensor, less: Tensor | float = 0.0) -> Tensor:
        return ((logits[self.item] - less).softmax(-1) * self.choice).sum(-1, keepdim=True)

    def _by_annotator(self, right: Tensor) -> Tensor:
        """[annotator, rate]: the log-likelihood, given the chance that each vote is right."""
        total = torch.zeros(self.votes.annotators, len(RATES), dtype=torch.double)
        for rows in self._pieces():
            each = self.lead[rows] * self._confused(right[rows], RATES).log()
            total.index_add_(0, self.annotator[rows], each.double())
        return total

    def _propagate(self, prior: Tensor) -> None:
        """Belief propagation between items and annotators, so that no vote vouches for itself."""
        logits, population = self._scaled(self.scale), prior
        rate = torch.full((len(self.votes),), self.noise_rate)  # by the annotator's other votes
        for _ in range(ROUNDS):
            own = self._vote_log_likelihood(rate)
            right = self._right(logits + self._by_item(own), less=own)
            self._believe((self._by_annotator(right) + population.log()).softmax(1).float())
            for rows in self._pieces():
                each = self._confused(right[rows], RATES) ** self.lead[rows]
                others = self.beliefs[self.annotator[rows]] / each
                rate[rows] = (rate[rows] + others @ RATES / others.sum(1)) / 2  # damped
            population = self.beliefs.sum(0) + PRIOR_ANNOTATORS * prior

    def _sum_out_scale(self, joint: Tensor) -> None:
        """From the log-probability of the votes and the rates, [scale, annotator, rate]."""
        by_scale = joint.logsumexp(2).sum(1) + SCALE_PRIOR[: len(self.scales)].log_softmax(0)
        weights, self.evidence = by_scale.softmax(0).float(), float(by_scale.logsumexp(0))
        self.scale = float((weights @ self.scales.log()).exp())
        self._believe(torch.einsum("s,sar->ar", weights, joint.softmax(2).float()))

    def _believe(self, beliefs: Tensor) -> None:
        self.beliefs = beliefs.expand(self.votes.annotators, -1)  # [annotator, rate]
        self.rates = self.beliefs @ RATES
        self.noise_rate = float(self.rates[self.annotator].mean())

    def _pieces(self) -> list[slice]:
        return [slice(start, start + PIECE) for start in range(0, len(self.votes), PIECE)]
