"""An audit's findings in words, for the terminal and the report."""

import shlex

from rlhf_lab.auditing.findings import IDENTICAL, NO_ANSWER, SPLIT, TIE, Findings
from rlhf_lab.core.attributes import Attributes
from rlhf_lab.votes.words import LEAST_CHECKS, some

WIDE = 0.1  # an interval that more checks would be worth narrowing
ROUND = 100  # checks to suggest at a time
WITH = {IDENTICAL: "identical sides", NO_ANSWER: "no answer", TIE: "a tie", SPLIT: "an even split"}


def next_step(found: Findings) -> tuple[str, str | None]:
    """Advice, and a command that follows it."""
    items, command, (low, high) = f"{found.item}s", found.command, found.noise_rate_interval
    if found.checks_waiting:
        return finish_checks(found, items, "winner" if found.item == "pair" else "label", "audit")
    count = min(ROUND, found.pairs - found.checks - len(found.disagreements))
    if count <= 0 or (found.basis == "checks" and high - low <= WIDE):
        return "No more checks are needed for the rate.", None
    if found.basis == "checks":
        advice = f"To narrow the interval, check {count} more {items}"
    else:
        advice = "Votes cannot show a mistake that they share. "
        advice += f"To settle the rate, check {count} {items}"
    if command:
        return f"{advice}:", f"{command} --propose {count}"
    return f"{advice}: pass propose={count}.", None


def finish_checks(
    found: Attributes, items: str, column: str, noun: str, shown: bool = True
) -> tuple[str, str | None]:
    """The next step while proposals wait, where a browser has something to be `shown`."""
    ask = f"Next, fill in the {column} of the {found.checks_waiting:,} {items} in to_check"
    if not found.proposed:
        ask = f"Next, finish the {found.checks_waiting:,} {items} that still wait. Fill in to_check"
    if not (found.get("command") and found.out):
        return f"{ask}, and pass them as checked.", None
    if not shown:
        return f"{ask}.csv, and repeat this {noun}:", found.command
    review = shlex.join(["rlhf-lab", "review", found.out])
    return f"{ask}.csv and repeat this {noun}, or answer them in a browser:", review


def training(found: Findings) -> str:
    """What comes before `train_command`."""
    if found.train_command is None:
        return "To train, use the corrected file or the soft labels."
    return (
        f"To train on these labels, with the {found.checks:,} checks:"
        if found.checks
        else "To train on these labels:"
    )


def rows(found: Findings) -> str:
    unused = "".join(f", {count:,} with {WITH[why]}" for why, count in found.rows_unused.items())
    kept = found.rows_read - found.rows_removed
    rule = f"every row with a p_wrong of {found.removal_bar:g} or more."
    if found.removal_bar == 1:
        swayed = found.position_bias and found.position_bias["found"]
        why = "the votes lean to a position" if swayed else "too few rows are plainly wrong"
        until = (
            f" Until {LEAST_CHECKS} {found.item}s are checked, no p_wrong is enough, since {why}."
        )
        rule = "only rows that a check shows to be wrong." + until * (
            not found.estimate.uses_checks
        )
    return (
        f"{found.rows_read:,} read: {found.rows_used:,} used{unused}. "
        f"The cleaned file keeps {kept:,} and drops {found.rows_removed:,}: {rule}"
    )


def checks(found: Findings) -> str:
    items, picked = f"{found.item}s", found.checks - found.checks_proposed
    sentences = [
        f"{found.checks:,} in all: {found.checks_proposed:,} in the audit's sample, and {picked:,} "
        f"others. Ties: {found.checks_tied:,}."
    ]
    if not found.estimate.uses_checks:
        sentences += ["That is too few to say anything of the other rows."]
    if found.checks_gone:
        sentences += [f"Kept, of {items} that are no longer in the data: {found.checks_gone:,}."]
    if found.added_since_checks:
        sentences += [
            f"No answered round could reach the {found.added_since_checks:,} {items} that "
            "were added since, so the interval allows for any rate among them."
        ]
    if found.rounds_spoiled:
        sentences += [
            "The data has changed since some were proposed, perhaps by their answers, so those "
            "prove no rate. Audit the original data with them, or propose more."
        ]
    return " ".join(sentences)


def reviewers(found: Findings) -> str:
    disputes = []
    for one in found.disagreements:
        answers = ", ".join(f"{name}: {said}" for name, said in one["answers"].items())
        disputes.append(f"row {one['row']} ({answers})")
    settle = f" They disagree on {some(disputes)}. To settle one, edit all_checks.csv."
    return f"{some(found.reviewers)}." + settle * bool(disputes)


def details(found: Findings) -> dict[str, str]:
    lines = {"Rows": rows(found)}
    if found.checks or found.checks_gone:
        lines["Checks"] = checks(found)
    if found.reviewers:
        lines["Reviewers"] = reviewers(found)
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
    named = [f"{kind}: {some(found[kind])}" for kind in ("spammers", "adversaries") if found[kind]]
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
            merit, verdict = "", f"only proposed checks can tell whether {name} is merit"
            if lean["expected"] is not None:
                merit = f", and {lean['expected']:.1%} by the checks"
                verdict = "a bias" if lean["found"] else "no clear bias"
            wins = f"{lean['share']:.1%} of the {lean['votes']:,} votes where the sides differ"
            lines[name.title()] = f"The {side} wins {wins}{merit}: {verdict}."
    return lines
