"""An audit's findings in words, for the terminal and the report."""

import shlex

from rlhf_lab.auditing.findings import IDENTICAL, NO_ANSWER, SPLIT, TIE, Findings
from rlhf_lab.denoisers.checked import LEAST_CHECKS

WIDE = 0.1  # an interval that more checks would be worth narrowing
PROVES_NOTHING = 0.005  # a lower end that is not worth stating
ROUND = 100  # checks to suggest at a time
NAMED = 10
WITH = {IDENTICAL: "identical sides", NO_ANSWER: "no answer", TIE: "a tie", SPLIT: "an even split"}


def headline(found: Findings) -> str:
    (low, high), rate = found.noise_rate_interval, found.noise_rate
    if found.basis == "nothing":
        return "The noise rate is unknown: the model has learned too little to judge these labels."
    if found.basis == "checks":
        return f"About {rate:.1%} of the labels are wrong (95% interval: {low:.1%} to {high:.1%})."
    if found.basis == "picked checks":
        return f"About {rate:.1%} of the labels seem wrong, but it may be {low:.1%} to {high:.1%}."
    if low < PROVES_NOTHING:
        return (
            f"The votes cannot show how many labels are wrong. They suggest {rate:.1%}, but it may "
            f"be anything up to {high:.1%}."
        )
    return (
        f"At least {low:.1%} of the labels are wrong. The votes suggest {rate:.1%}, and errors "
        f"that they share could make it {high:.1%}."
    )


def basis(found: Findings) -> str:
    disputed = found.model_disagreement
    if found.basis == "checks":
        return (
            f"That rests on {found.checks_proposed:,} checks that the audit picked, and holds "
            "however good or bad its model is."
        )
    if found.basis == "picked checks":
        rate, (low, high) = found.if_picked_at_random.values()
        return (
            "The audit did not pick these checks, so they teach its model but cannot prove a rate. "
            f"If they were picked at random, it is {rate:.1%} ({low:.1%} to {high:.1%})."
        )
    if found.basis == "nothing":
        return (
            f"On {found.item}s that it was not fitted to, it does no better than chance. The "
            "labels may be random, or too few, or beyond this model."
        )
    if disputed is None:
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


def next_step(found: Findings) -> tuple[str, str | None]:
    """Advice, and a command that follows it."""
    items, command, (low, high) = f"{found.item}s", found.command, found.noise_rate_interval
    if found.proposed:
        column = "winner" if found.item == "pair" else "label"
        ask = f"Next, fill in the {column} of the {found.proposed:,} {items} in to_check"
        if not (command and found.out):
            return f"{ask}, and pass them as checked.", None
        if found.item == "pair":
            review = shlex.join(["rlhf-lab", "review", found.out])
            return f"{ask}.csv and repeat this audit, or answer them in a browser:", review
        return f"{ask}.csv, and then run:", command
    count = min(ROUND, found.pairs - found.checks)
    if count <= 0 or (found.basis == "checks" and high - low <= WIDE):
        return "Next, train on the corrected file or on the soft labels.", None
    if found.basis == "checks":
        advice = f"To narrow the interval, check {count} more {items}"
    else:
        advice = "Votes cannot show a mistake that they share. "
        advice += f"To settle the rate, check {count} {items}"
    if command:
        return f"{advice}:", f"{command} --propose {count}"
    return f"{advice}: pass propose={count}.", None


def rows(found: Findings) -> str:
    unused = "".join(f", {count:,} with {WITH[why]}" for why, count in found.rows_unused.items())
    kept = found.rows_read - found.rows_removed
    enough = f"until {LEAST_CHECKS} {found.item}s are checked"
    why = f" Only the plainest errors go {enough}."
    if found.basis.endswith("checks"):
        why = ""
    elif found.position_bias and found.position_bias["found"]:
        why = f" Votes that lean to a position are not safe to clean {enough}."
    elif not found.rows_removed:
        why = f" Too few rows are plainly wrong for cleaning to be safe {enough}."
    return (
        f"{found.rows_read:,} read: {found.rows_used:,} used{unused}. "
        f"The cleaned file keeps {kept:,} and drops {found.rows_removed:,}.{why}"
    )


def details(found: Findings) -> dict[str, str]:
    lines = {"Rows": rows(found)}
    if found.checks:
        picked, anchored = found.checks - found.checks_proposed, found.basis.endswith("checks")
        lines["Checks"] = (
            f"{found.checks:,} in all: {found.checks_proposed:,} picked by the audit, and "
            f"{picked:,} by you. Ties: {found.checks_tied:,}."
        ) + ("" if anchored else " That is too few to say anything of the other rows.")
    if found.annotators:
        lines["Annotators"] = _annotators(found)
    for name, agrees in found.opinions.items():
        shares = [f"{x:.1%} of the {what}" for what, x in agrees.items() if x is not None]
        lines[name.title()] = f"Agreement with {' and '.join(shares) or 'nothing: all are ties'}."
    lines |= _leanings(found)
    lines["Repeats"] = (
        f"Votes that an annotator has cast before: {found.duplicates:,}. "
        f"{found.item.title()}s whose votes differ: {found.contradictions:,}."
    )
    if found.cycles is not None:
        lines["Cycles"] = (
            f"Circles of three: {found.cycles:,}. "
            f"Pairs on a circle of any length: {found.pairs_in_cycles:,} of {found.pairs:,}."
        )
    if found.pairs_alike:
        lines["Long texts"] = (
            f"Pairs whose responses the encoder cannot tell apart: {found.pairs_alike:,}. "
            "If they differ only far in, raise --max-tokens."
        )
    if found.files:
        lines["Files"] = ", ".join(found.files) + "."
    return lines


def _annotators(found: Findings) -> str:
    named = [f"{kind}: {_some(found[kind])}" for kind in ("spammers", "adversaries") if found[kind]]
    few = sum(entry["error_rate"] is None for entry in found.annotators)
    counts = f"{len(found.annotators):,}" + (f", of whom {few:,} cannot be judged" if few else "")
    return "; ".join([counts, *(named or ["nobody is flagged"])]) + "."


def _leanings(found: Findings) -> dict[str, str]:
    lines, anchored = {}, found.basis.endswith("checks")
    if lean := found.position_bias:
        lines["Position"] = f"The first side wins {lean['share']:.1%} of the votes"
        if lean["found"] and not 0.01 < lean["share"] < 0.99:
            lines["Position"] += ", so the file seems to be sorted by winner."
        else:
            doubt = "" if anchored else ", unless it is better in ways that the model misses"
            verdict = f"a bias{doubt}" if lean["found"] else "no clear bias"
            lines["Position"] += f", and {lean['expected']:.1%} by its content: {verdict}."
    for name, side in ("length", "longer side"), ("formatting", "side with more lines and markup"):
        if lean := found[f"{name}_bias"]:
            merit = f", and {lean['expected']:.1%} by its merit" if anchored else ""
            doubt = "" if anchored else f", unless {name} goes with merit"
            verdict = f"a bias{doubt}" if lean["found"] else "no clear bias"
            wins = f"{lean['share']:.1%} of the {lean['votes']:,} votes where the sides differ"
            lines[name.title()] = f"The {side} wins {wins}{merit}: {verdict}."
    return lines


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    # A name is the user's text, and may hold what a terminal would obey.
    return ", ".join(name if name.isprintable() else repr(name) for name in names[:NAMED]) + more
