"""An audit's findings in words, for the terminal and the report."""

import shlex

from rlhf_lab.auditing.findings import IDENTICAL, NO_ANSWER, SPLIT, TIE, Findings
from rlhf_lab.votes.words import LEAST_CHECKS

WIDE = 0.1  # an interval that more checks would be worth narrowing
ROUND = 100  # checks to suggest at a time
NAMED = 10
WITH = {IDENTICAL: "identical sides", NO_ANSWER: "no answer", TIE: "a tie", SPLIT: "an even split"}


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
    if found.estimate.uses_checks:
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
        picked, informed = found.checks - found.checks_proposed, found.estimate.uses_checks
        lines["Checks"] = (
            f"{found.checks:,} in all: {found.checks_proposed:,} picked by the audit, and "
            f"{picked:,} by you. Ties: {found.checks_tied:,}."
        ) + ("" if informed else " That is too few to say anything of the other rows.")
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
    lines, informed = {}, found.estimate.uses_checks
    if lean := found.position_bias:
        lines["Position"] = f"The first side wins {lean['share']:.1%} of the votes"
        if lean["found"] and not 0.01 < lean["share"] < 0.99:
            lines["Position"] += ", so the file seems to be sorted by winner."
        else:
            doubt = "" if informed else ", unless it is better in ways that the model misses"
            verdict = f"a bias{doubt}" if lean["found"] else "no clear bias"
            lines["Position"] += f", and {lean['expected']:.1%} by its content: {verdict}."
    for name, side in ("length", "longer side"), ("formatting", "side with more lines and markup"):
        if lean := found[f"{name}_bias"]:
            merit = f", and {lean['expected']:.1%} by its merit" if informed else ""
            doubt = "" if informed else f", unless {name} goes with merit"
            verdict = f"a bias{doubt}" if lean["found"] else "no clear bias"
            wins = f"{lean['share']:.1%} of the {lean['votes']:,} votes where the sides differ"
            lines[name.title()] = f"The {side} wins {wins}{merit}: {verdict}."
    return lines


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    # A name is the user's text, and may hold what a terminal would obey.
    return ", ".join(name if name.isprintable() else repr(name) for name in names[:NAMED]) + more
