"""What the predictions, the votes and any checks together say about the noise."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import torch
from scipy import special

from rlhf_lab.auditing.biases import Lean, wilson
from rlhf_lab.auditing.checks import Checks
from rlhf_lab.auditing.inference import checked_rate
from rlhf_lab.auditing.models import label_model
from rlhf_lab.auditing.poll import NO_SIDE, Poll
from rlhf_lab.auditing.predictions import Predictions
from rlhf_lab.denoisers.checked import LEAST_CHECKS, CheckedModel
from rlhf_lab.denoisers.label_model import LabelModel

Basis = Literal["checks", "picked checks", "votes", "model", "upper bound", "nothing"]
Interval = tuple[float, float]

POOLED_PAIRS = 30  # with fewer items that have several votes, their disagreement says little
POOLED_SHARE = 0.1
VAGUE = 0.15  # a profile likelihood wider than this fixes no rate
HALF_CHI_SQUARE = 1.92  # the drop in log-likelihood at the ends of a 95% interval
SHARED = 1 / 3  # the most items on which the consensus itself is taken to be wrong, unseen
MODEL_SAY = 0.5  # against several votes. The model learned from the same people, and shares errors
SURE = 0.75  # the p_wrong from which a row is removed, where there are checks
LEAST_REMOVED = 20  # without checks. Fewer gain little, and by bad luck may be the wrong ones
PEAK = 8  # sharpens a profile likelihood, so that its mean is its peak, between the grid's rates
FEW_CLASSES = 10  # with more, a hundred checks cannot show which are taken for which


@dataclass(frozen=True)
class Assessment:
    basis: Basis
    rate: float | None
    interval: Interval
    p_wrong: np.ndarray  # for each ballot; NaN where nothing speaks for or against it
    wrong: np.ndarray  # for each ballot: whether it is safe to remove
    posterior: np.ndarray  # [items, K]: the chance of each choice being the true one
    model: np.ndarray  # [items, K]: the same by the model alone
    annotators: np.ndarray  # [annotators, 3]: an error rate, and the ends of its interval
    disagreement: float | None  # between the model and the votes
    position: Lean | None
    checks: Checks
    if_random: tuple[float, Interval] | None = None  # what the user's picks would then prove
    opinions: dict[str, dict[str, float | None]] = field(default_factory=dict)  # `_agreement`s

    @property
    def anchored(self) -> bool:
        """Whether there are enough checks to learn from."""
        return self.basis in ("checks", "picked checks")


def assess(ballots: Poll, predicted: Predictions, checks: Checks) -> Assessment:
    model = label_model(predicted.logits, ballots)
    opinions = {name: _agreement(x, ballots, checks) for name, x in predicted.opinions.items()}
    found = replace(_from_votes(ballots, predicted, model), opinions=opinions)
    if not len(checks):
        return found
    return with_checks(found, ballots, checked_model(ballots, predicted, model), checks)


def checked_model(
    ballots: Poll, predicted: Predictions, model: LabelModel | None = None
) -> CheckedModel:
    """As it stands before any check."""
    covariates, one = predicted.covariates(), np.eye(ballots.choices, dtype=np.float32)
    votes = ballots.tally.sum(0).clip(min=1)[:, None]
    if ballots.shown_first is not None:
        shown = np.stack([ballots.by_item(ballots.shown_first == side) for side in (0, 1)], 1)
        covariates["position"] = (shown / votes)[..., None]
    if predicted.index is not None:
        covariates["record"] = ballots.strengths(predicted.index)[..., None]
    else:  # classes, of which some are given too often, or for one another
        covariates["classes"] = np.broadcast_to(one, (ballots.items, *one.shape))
        if ballots.choices <= FEW_CLASSES:
            confusions = np.einsum("ij,kl->ikjl", ballots.tally.T / votes, one)
            covariates["confusions"] = confusions.reshape(ballots.items, ballots.choices, -1)
    model = model or label_model(predicted.logits, ballots)
    tensors = {name: torch.tensor(x, dtype=torch.float32) for name, x in covariates.items()}
    return CheckedModel(
        model, torch.from_numpy(predicted.logits)[:, None], *ballots.labels(), tensors
    )


def fitted(model: CheckedModel, checks: Checks) -> CheckedModel:
    sided = checks.choice != NO_SIDE
    return model.fit(torch.from_numpy(checks.item[sided]), torch.from_numpy(checks.choice[sided]))


def _from_votes(ballots: Poll, predicted: Predictions, model: LabelModel) -> Assessment:
    logits, votes = predicted.logits, ballots.tally.sum(0)
    repeated, seen = votes > 1, np.ptp(logits, axis=1) > 0
    pooled = repeated.sum() >= max(POOLED_PAIRS, POOLED_SHARE * (votes > 0).sum())
    judged = (seen | (repeated & (pooled or seen.any())))[ballots.item]
    alone = model.prior(torch.from_numpy(logits)).exp().numpy()
    posterior = _posterior(model, logits, ballots)
    p_wrong = np.where(judged, _p_wrong(posterior, ballots), np.nan)
    disputed = (logits.argmax(1)[ballots.item] != ballots.choice)[seen[ballots.item]]
    guessing = 1 - 1 / ballots.choices
    found = Assessment(
        "nothing",
        None,
        (0.0, guessing),
        p_wrong,
        np.zeros_like(judged),
        posterior,
        alone,
        _for_all(torch.cat([model.rates[:, None], model.rate_intervals()], 1), ballots),
        float(disputed.mean()) if len(disputed) else None,
        _position(ballots, alone, model.rates.numpy()),
        Checks.none(),
    )
    if not judged.any():
        return found

    low, high = _profile_interval(model)
    basis: Basis = "votes" if pooled else "upper bound" if high - low > VAGUE else "model"
    rate = _likeliest_rate(model) if basis == "model" else float(np.nanmean(p_wrong))
    if pooled:
        least, most = min(low, _outvoted(ballots)), high
    else:  # the model may be wrong even where it is sure, or right wherever it disputes a vote
        least = min(low, _profile_interval(label_model(logits, ballots, heavy_tails=True))[0])
        most = max(high, wilson(disputed)[1])
    most += SHARED * (1 - most / guessing)
    interval = min(least, rate), max(most, rate)

    swayed = found.position is not None and found.position.found
    wrong = (p_wrong > 0.5) & _plain(ballots, predicted, model)
    if swayed or wrong.sum() < LEAST_REMOVED:
        wrong = np.zeros_like(wrong)
    return replace(found, basis=basis, rate=rate, interval=interval, wrong=wrong)


def with_checks(
    found: Assessment, ballots: Poll, model: CheckedModel, checks: Checks
) -> Assessment:
    """What the votes alone showed, brought up to date."""
    found = replace(found, checks=checks)
    posterior = fitted(model, checks).posterior().double().numpy()
    tied = checks.item[checks.choice == NO_SIDE]
    posterior[tied] = 1 / ballots.choices
    sided = ~np.isin(ballots.item, tied)
    p_wrong = np.where(sided, _p_wrong(posterior, ballots), np.nan)
    known = np.isin(ballots.item, checks.item)
    useful = (checks.choice != NO_SIDE) & ballots.tally[:, checks.item].any(0)
    if useful.sum() < LEAST_CHECKS:
        # So few correct their own items, and prove nothing about the others.
        own = np.isin(np.arange(ballots.items), checks.item)[:, None]
        return replace(
            found,
            p_wrong=np.where(known, p_wrong, found.p_wrong),
            wrong=np.where(known, p_wrong > 0.5, found.wrong),
            posterior=np.where(own, posterior, found.posterior),
        )

    predictions = model.predictions().double().numpy()
    if (useful & (checks.round > 0)).sum() >= LEAST_CHECKS:
        rate, interval = checked_rate(ballots, predictions, checks)
        found = replace(found, basis="checks", rate=rate, interval=interval)
    else:
        picked = Checks(*(x[ballots.tally[:, checks.item].any(0)] for x in vars(checks).values()))
        if_random = checked_rate(ballots, predictions, replace(picked, round=0 * picked.round))
        rate = float(np.nanmean(p_wrong))
        ends = [rate, *if_random[1], *found.interval]
        interval = min(ends), max(ends)
        found = replace(
            found, basis="picked checks", rate=rate, interval=interval, if_random=if_random
        )
    labels, item = ballots.labels()
    labels = replace(labels, mask=torch.from_numpy(sided)[:, None])
    annotators = _for_all(model.annotator_rates(labels, item), ballots)
    return replace(
        found,
        p_wrong=p_wrong,
        wrong=p_wrong > np.where(known, 0.5, max(SURE, interval[1])),
        posterior=posterior,
        annotators=annotators,
        position=_position(ballots, posterior, annotators[:, 0], int(useful.sum()) ** -0.5 / 2),
    )


def _plain(ballots: Poll, predicted: Predictions, model: LabelModel) -> np.ndarray:
    """Whether a vote is wrong even at the lowest likely rate, and with length left out of account.

    A model that has learned a taste for length disputes just the votes that resisted it.
    """
    cautious, readings = model.at_rate(_profile_interval(model)[0]), [predicted.logits]
    if predicted.lengths is not None:
        gap = np.diff(np.log1p(predicted.lengths))
        length = np.hstack([gap, np.tanh(3 * gap)])
        readings.append(predicted.logits - length @ np.linalg.lstsq(length, predicted.logits)[0])
    chances = [_p_wrong(_posterior(cautious, logits, ballots), ballots) for logits in readings]
    own, tally = ballots.tally[ballots.choice, ballots.item], ballots.tally[:, ballots.item]
    evenly_split = (own == tally.max(0)) & ((tally == own).sum(0) > 1)
    return (np.min(chances, 0) > 0.5) & ~evenly_split


def _agreement(margin: np.ndarray, ballots: Poll, checks: Checks) -> dict[str, float | None]:
    """How often an outside opinion sides with the votes, and with the checks."""
    shares = {}
    for name, said in ("votes", ballots), ("checks", checks):
        both = (said.choice != NO_SIDE) & (margin[said.item] != 0)
        agrees = ((margin[said.item] > 0) == said.choice)[both]
        shares[name] = float(agrees.mean()) if len(agrees) else None
    return shares


def _for_all(rates: torch.Tensor, ballots: Poll) -> np.ndarray:
    """The last annotators may have cast no ballot."""
    return np.pad(rates.numpy(), [(0, ballots.annotators - len(rates)), (0, 0)])


def _posterior(model: LabelModel, logits: np.ndarray, ballots: Poll) -> np.ndarray:
    held_out = torch.from_numpy(logits)[:, None]
    say = np.where(ballots.tally.sum(0) > 1, MODEL_SAY, 1)
    prior, votes = model.prior(held_out), model.pooled(held_out, *ballots.labels())
    return special.softmax(say[:, None] * prior[:, 0].numpy() + votes[:, 0].numpy(), 1)


def _p_wrong(posterior: np.ndarray, ballots: Poll) -> np.ndarray:
    """As a sum over the other choices, which keeps the order of the least suspect votes."""
    others = posterior @ (1 - np.eye(ballots.choices))
    return others[ballots.item, ballots.choice].clip(max=1)


def _likeliest_rate(model: LabelModel) -> float:
    """The posterior mean is too low, since a weak model with little noise is hard to rule out."""
    profile = model.profile()
    return float((PEAK * profile).softmax(0) @ model.grid[: len(profile)].double())


def _profile_interval(model: LabelModel) -> Interval:
    """The common rates that the profile likelihood does not rule out."""
    profile = model.profile()
    allowed = (profile > profile.max() - HALF_CHI_SQUARE).nonzero()[:, 0]
    return float(model.edges[allowed[0]]), float(model.edges[allowed[-1] + 1])


def _outvoted(ballots: Poll) -> float:
    """Whatever the truth is, this many votes are wrong. A pair called a tie may well be one."""
    minority = ballots.tally.sum(0) - ballots.tally.max(0)
    minority[ballots.called_a_tie] = 0
    return float(minority.sum() / ballots.tally.sum())


def _position(ballots: Poll, truth: np.ndarray, rates: np.ndarray, doubt: float = 0) -> Lean | None:
    """Against how often the first side should win by its content, since it may well be better."""
    if ballots.shown_first is None:
        return None
    better = truth[ballots.item, ballots.shown_first]
    expected = better + (1 - 2 * better) * rates[ballots.annotator]
    return Lean.of(ballots.choice == ballots.shown_first, float(expected.mean()), doubt)
