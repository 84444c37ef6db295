"""What the votes, held-out predictions and any checks together say about the noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import special

from rlhf_lab.votes.checked_model import CheckedModel
from rlhf_lab.votes.checks import UNCHECKED, Checks, checked_rate
from rlhf_lab.votes.label_model import LabelModel
from rlhf_lab.votes.leanings import Lean, amount_leans, position_lean, wilson
from rlhf_lab.votes.predictions import Predictions
from rlhf_lab.votes.table import NO_SIDE, VoteTable
from rlhf_lab.votes.words import LEAST_CHECKS, Basis

LEAST_GAIN = 3.0  # in held-out log-likelihood, below which the predictions are taken for noise
LEAST_REPEATED = 30  # with fewer items that have several votes, their disagreement says little
LEAST_REPEATED_SHARE = 0.1
WIDEST_PROFILE = 0.15  # a profile likelihood that allows a wider range of rates fixes none
SHARED_ERRORS = 1 / 3  # the most items on which the consensus itself is taken to be wrong, unseen
ALMOST_SURE = 0.999999


@dataclass(frozen=True)
class NoiseEstimate:
    """How wrong some votes are.

    Attributes:
        basis: What the rate rests on.
        rate: The share of wrong votes, or None if the basis is "nothing".
        interval: Its range. With the basis "checks" it is a 95% interval.
        p_wrong: For each vote; NaN if it takes no side, or nothing speaks for or against it.
        posterior: [items, choices], the chance of each choice being the true one.
        predicted: The same, by the held-out predictions alone. They are the logits times `slope`.
        log_likelihood: [items, choices], of each item's votes and check under each true choice.
            With the basis "nothing" it is at the rates that the predictions suggest all the same.
        annotators: [annotators, 3], each one's error rate and the ends of its interval.
        disagreement: The share of the votes that the predictions dispute.
        leanings: To "position", and to each of the predictions' amounts.
        if_random: The rate and interval that the user's own picks would prove, were they random.
    """

    basis: Basis
    rate: float | None
    interval: tuple[float, float]
    p_wrong: np.ndarray
    posterior: np.ndarray
    predicted: np.ndarray
    slope: float
    log_likelihood: np.ndarray
    annotators: np.ndarray
    disagreement: float | None
    leanings: dict[str, Lean]
    votes: VoteTable
    checks: Checks
    if_random: tuple[float, tuple[float, float]] | None = None

    @property
    def uses_checks(self) -> bool:
        """Whether there are enough of them to say something of the other items."""
        return self.basis in ("checks", "picked checks")


def estimate(
    votes: VoteTable, held_out: Predictions, checks: Checks | None = None
) -> NoiseEstimate:
    """By default, the checks are the votes that are marked so. Some vote must be evidence."""
    with torch.device("cpu"):  # whatever a program has made the default
        return Estimator(votes, held_out).given(Checks.among(votes) if checks is None else checks)


def p_wrong(posterior: np.ndarray, votes: VoteTable) -> np.ndarray:
    """For each vote: the chance that another choice is the true one.

    It is a sum over those, and not 1 less its own, which keeps the order of the least suspect.
    """
    others = posterior @ (1 - np.eye(votes.choices))
    return np.where(votes.decided, others[votes.item, votes.choice].clip(max=1), np.nan)


class Estimator:
    """`estimate` in two steps, for trying many sets of checks on one fit of the label model."""

    def __init__(self, votes: VoteTable, held_out: Predictions) -> None:
        self.votes, self.held_out, self.logits = votes, held_out, held_out.logits
        self.counts = votes.counted.tally.sum(1)
        self.model = self.first_fit = LabelModel(votes, self.logits)
        uninformed = LabelModel(votes, 0 * self.logits, common=True)
        if self.model.profile.max() - uninformed.profile.max() <= LEAST_GAIN:
            self.logits = 0 * self.logits
            self.model = LabelModel(votes, self.logits)
        self.prior = special.log_softmax(self.model.slope * self.logits, 1)
        self.pooled = self.model.log_likelihood()

    def posterior(self, logits: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        """Bayes' rule, from held-out logits and the log-likelihood of each item's votes."""
        return special.softmax(self.model.slope * logits + pooled, 1)

    def predictions(self, checks: Checks) -> np.ndarray:
        """[items, choices], from all the evidence but each item's own check."""
        items = np.flatnonzero(checks.answer >= 0)
        return self._checked_model.fit(items, checks.answer[items]).predictions()

    def given(self, checks: Checks) -> NoiseEstimate:
        found, votes, voted = replace(self._from_votes, checks=checks), self.votes, self.counts > 0
        useful = (checks.answer >= 0) & voted
        if useful.sum() >= LEAST_CHECKS or (useful.any() and checks.checked[voted].all()):
            found = self._from_checks(found, useful)
        # However few they are, checks settle their own items. Nothing else is certain.
        posterior, answer = _settled(found.posterior, checks), checks.answer[votes.item]
        own = np.where(answer == NO_SIDE, np.nan, p_wrong(posterior, votes))
        chances = np.where(answer == UNCHECKED, found.p_wrong.clip(max=ALMOST_SURE), own)
        pooled = np.where(checks.checked[:, None], np.log(posterior + 1e-30), found.log_likelihood)
        if found.rate is not None and len(np.unique(votes.counted.annotator)) == 1:
            found = replace(found, annotators=0 * found.annotators + [found.rate, *found.interval])
        return replace(found, p_wrong=chances, posterior=posterior, log_likelihood=pooled)

    @cached_property
    def _checked_model(self) -> CheckedModel:
        return CheckedModel(self.votes.counted, self.held_out, self.prior, self.pooled)

    @cached_property
    def _from_votes(self) -> NoiseEstimate:
        votes, counted, model = self.votes, self.votes.counted, self.model
        repeated, seen = self.counts > 1, np.ptp(self.logits, axis=1) > 0
        enough = repeated.sum() >= max(
            LEAST_REPEATED, LEAST_REPEATED_SHARE * (self.counts > 0).sum()
        )
        judged = (seen | (repeated & (enough or seen.any())))[votes.item]
        posterior, predicted = self.posterior(self.logits, self.pooled), np.exp(self.prior)
        chances, annotators = (
            np.where(judged, p_wrong(posterior, votes), np.nan),
            model.annotators(),
        )
        disputed = (self.logits.argmax(1)[counted.item] != counted.choice)[seen[counted.item]]
        guessing = 1 - 1 / votes.choices

        basis: Basis = "nothing"
        rate, interval = None, (0.0, guessing)
        if judged[votes.counts].any():
            low, high = model.profile_interval()
            basis = "votes" if enough else "upper bound" if high - low > WIDEST_PROFILE else "model"
            mean = float(np.nanmean(chances[votes.counts]))
            rate = model.likeliest_rate() if basis == "model" else mean
            if enough:
                low = min(low, _outvoted(votes))
            else:  # the model may be wrong even where it is sure, or right wherever it disputes
                heavy_tailed = LabelModel(votes, self.logits, common=True, heavy_tails=True)
                low, high = (
                    min(low, heavy_tailed.profile_interval()[0]),
                    max(high, wilson(disputed)[1]),
                )
            interval = min(low, rate), max(high + SHARED_ERRORS * (1 - high / guessing), rate)
        return NoiseEstimate(
            basis=basis,
            rate=rate,
            interval=interval,
            p_wrong=chances,
            posterior=posterior,
            predicted=predicted,
            slope=model.slope if seen.any() else 0.0,
            log_likelihood=self.first_fit.log_likelihood() if rate is None else self.pooled,
            annotators=annotators,
            disagreement=float(disputed.mean()) if len(disputed) else None,
            leanings=position_lean(counted, predicted, annotators[:, 0])
            | amount_leans(counted, self.held_out.amounts),
            votes=votes,
            checks=Checks.among(votes),
        )

    def _from_checks(self, found: NoiseEstimate, useful: np.ndarray) -> NoiseEstimate:
        checks, counted, voted = found.checks, self.votes.counted, self.counts > 0
        predictions, amounts = self.predictions(checks), self.held_out.amounts
        posterior = _settled(predictions, checks)
        sided = counted.subset(checks.answer[counted.item] != NO_SIDE)
        if (useful & checks.drawn).sum() >= LEAST_CHECKS or checks.checked[voted].all():
            sample = replace(checks, rounds=()) if checks.checked[voted].all() else checks
            rate, interval = checked_rate(counted.tally, predictions, sample)
            found = replace(found, basis="checks", rate=rate, interval=interval)
            leanings = amount_leans(counted, amounts, predictions, sample)
        else:
            if_random = checked_rate(counted.tally, predictions, checks.as_if_random(voted))
            rate = float(p_wrong(posterior, sided).mean())
            ends = [rate, *if_random[1], *found.interval]
            interval, leanings = (min(ends), max(ends)), amount_leans(counted, amounts)
            found = replace(
                found, basis="picked checks", rate=rate, interval=interval, if_random=if_random
            )
        annotators = self._checked_model.annotators(sided, posterior)
        leanings |= position_lean(counted, posterior, annotators[:, 0], useful.sum() ** -0.5 / 2)
        chances = p_wrong(posterior, self.votes)
        return replace(
            found, p_wrong=chances, posterior=posterior, annotators=annotators, leanings=leanings
        )


def _settled(chances: np.ndarray, checks: Checks) -> np.ndarray:
    """With each checked item's choice certain, or for a tie all choices level."""
    settled, choices = chances.copy(), chances.shape[1]
    answers = np.vstack([np.eye(choices), np.full(choices, 1 / choices)])  # NO_SIDE is the last
    settled[checks.checked] = answers[checks.answer[checks.checked]]
    return settled


def _outvoted(votes: VoteTable) -> float:
    """Whatever the truth is, this many votes are wrong. A pair called a tie may well be one."""
    tally = votes.counted.tally
    minority = tally.sum(1) - tally.max(1)
    minority[votes.item[votes.lead == 0]] = 0
    return float(minority.sum() / tally.sum())
