"""An estimate in words and in tables. Every rate that a user reads is worded here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from rlhf_lab.votes.estimate import NoiseEstimate

Basis = Literal["checks", "picked checks", "votes", "model", "upper bound", "nothing"]
LEAST_CHECKS = 10  # of items with votes; fewer say too little about the others
FEW_VOTES = 10  # below this, an annotator's rate is mostly the prior's, and is not shown
NEGLIGIBLE = 0.005  # a lower end that is not worth stating
NAMED = 10  # in a list
FITTED = "It was fitted to them, so it misses any wrong ones that it has memorised."


def headline(found: "NoiseEstimate") -> str:
    (low, high), rate = found.interval, found.rate
    if found.basis == "nothing":
        return "The noise rate is unknown: the model has learned too little to judge these labels."
    if found.basis == "checks":
        what = "are wrong" if found.checks.reviewer_error else f"disagree with {_reviewers(found)}"
        return f"About {rate:.1%} of the labels {what} (95% interval: {low:.1%} to {high:.1%})."
    if found.basis == "picked checks":
        return f"About {rate:.1%} of the labels seem wrong, but it may be {low:.1%} to {high:.1%}."
    if low < NEGLIGIBLE:
        return (
            f"The votes cannot show how many labels are wrong. They suggest {rate:.1%}, but it may "
            f"be anything up to {high:.1%}."
        )
    return (
        f"At least {low:.1%} of the labels are wrong. The votes suggest {rate:.1%}, and errors "
        f"that they share could make it {high:.1%}."
    )


def grounds(found: "NoiseEstimate") -> str:
    """What the headline rests on."""
    if found.basis == "checks":
        sample = (
            f"That rests on {found.checks.drawn.sum():,} checks that the audit picked, and holds "
            "however good or bad its model is."
            if found.checks.drawn.any()
            else "Every label has been checked."
        )
        if found.checks.reviewer_error:
            split, twice = found.checks.reviewer_error
            return (
                f"{sample} It allows for the reviewers' own errors: they disagreed on {split:,} "
                f"of the {twice:,} that two of them answered."
            )
        return (
            f"{sample} It is the share that is wrong if no check is. A second reviewer would show "
            "how often that happens."
        )
    if found.if_random:
        rate, (low, high) = found.if_random
        return (
            "These checks are no sample of the audit's, so they teach its model but cannot prove a "
            "rate. "
            f"If they were picked at random, it is {rate:.1%} ({low:.1%} to {high:.1%})."
        )
    if found.basis == "nothing":
        return (
            "On labels that it was not fitted to, it does no better than chance. They may be "
            "random, or too few, or beyond this model."
        )
    if (disputed := found.disagreement) is None:
        return (
            "That rests on repeated votes alone: the model has learned too little to judge, so "
            "rows with a single vote are not judged."
        )
    model = f"The model disagrees with {disputed:.1%} of the labels that it was not fitted to."
    if found.basis == "votes":
        return f"That rests mostly on how often repeated votes differ. {model}"
    if found.basis == "upper bound":
        return (
            f"{model} It is too weak to tell its own mistakes from noise, so trust only the range."
        )
    return f"{model} Its own mistakes on close calls are left out of the rate."


def gate(
    interval: tuple[float, float], limit: float, proven: bool
) -> Literal["within", "over", "unknown"]:
    """Only an interval that proposed checks have `proven` can pass, and only as a whole."""
    low, high = interval
    return "over" if low > limit else "within" if proven and high <= limit else "unknown"


def against_limit(found: "NoiseEstimate", limit: float) -> str | None:
    """Why the rate cannot be vouched to be within the limit. Without checks, it never can."""
    low, high = found.interval
    verdict = gate(found.interval, limit, found.basis == "checks")
    if verdict == "over":
        return (
            f"The labels are too noisy: at least {low:.1%} are wrong, and the limit is {limit:.1%}."
        )
    if verdict == "within":
        return None
    why = (
        f"may be as high as {high:.1%}"
        if found.basis == "checks"
        else "takes proposed checks to prove"
    )
    return f"It is not known whether the noise rate is within {limit:.1%}: it {why}."


def disagreement(share: float, held_out: bool) -> str:
    """For a method that has no estimate, but only its model's view."""
    if held_out:
        return f"The model disagrees with {share:.1%} of the labels that it was not fitted to."
    return f"The model disagrees with {share:.1%} of the labels. {FITTED}"


def annotator_table(found: "NoiseEstimate", names: Sequence[Any]) -> list[dict[str, Any]]:
    """The lines of `annotators.csv`."""
    votes, known = found.votes, found.basis != "nothing"
    labels = np.bincount(votes.annotator, ~np.isnan(votes.lead))
    counted = np.bincount(votes.counted.annotator, minlength=len(labels)) * known
    guessing, lines = 1 - 1 / votes.choices, []
    for at, (rate, low, high) in enumerate(found.annotators.tolist()):
        cells: dict[str, Any] = {
            "error_rate": round(rate, 3),
            "low": round(low, 3),
            "high": round(high, 3),
        }
        if counted[at] < FEW_VOTES:
            cells = dict.fromkeys(cells)
            verdict = "too few votes" if known else "too little to judge by"
        elif low > 1.1 * guessing:
            verdict = "adversary"
        else:
            verdict = "spammer" if low > 0.66 * guessing and high > 0.96 * guessing else ""
        lines.append(
            {"annotator": names[at], "labels": int(labels[at]), **cells, "verdict": verdict}
        )
    return [line for line in lines if line["annotator"] != ""]


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def _reviewers(found: "NoiseEstimate") -> str:
    names = found.checks.reviewers
    return f"{names[0]}'s checks" if len(names) == 1 and names[0] else "the checks"
