"""A ranking in words, for the terminal and the report."""

import math
import textwrap
from pathlib import Path

from rlhf_lab.auditing.proposing import Entry
from rlhf_lab.auditing.summary import finish_checks
from rlhf_lab.ranking.result import Ranking
from rlhf_lab.votes.words import LEAST_CHECKS, gate, some

LISTED = 25  # models, in the terminal
EACH, FEWEST = 15, 30  # checks to suggest for each model, and in all


def summary(found: Ranking, out: Path) -> str:
    advice, command = next_step(found)
    lines = [_filled(text) for text in (headline(found), grounds(found), *found.warnings)]
    lines += ["", *_leaderboard(found), ""]
    for judge in found.judges:
        lines += [_filled(f"{judge['judge']}: {' '.join(about(judge, found).values())}", "  ")]
    lines += [""] * bool(found.judges) + [f"Report: {out / 'report.html'}", _filled(advice)]
    return "\n".join(lines + [f"\n  {command}"] * bool(command))


def headline(found: Ranking) -> str:
    best, second = found.table[:2]
    if best["rating"] is None:
        return "It is not yet known which model is better: no battle has a verdict."
    start = "By the judges alone, " if found.basis == "judges" else ""
    if len(found.table) > 2:
        rivals = [line["model"] for line in found.table[1:] if line["best_rank"] == 1]
        if best["worst_rank"] == 1:
            return f"{start}{best['model']} is the best of the {len(found.table):,} models."
        but = f"but the best may also be {some(rivals)}" if rivals else "though not clearly"
        return f"{start}{best['model']} leads the {len(found.table):,} models, {but}."
    rate, low, high = found.win_rate(best["model"], second["model"])
    wins = f"it wins {rate:.0%} of their battles (95% interval: {low:.0%} to {high:.0%})"
    claim = f"{best['model']} is better than {second['model']}"
    if low <= 0.5:
        claim = f"{'i' if start else 'I'}t is not yet known whether {claim}"
    elif found.basis != "judges":
        return f"{claim}: {wins}."
    if (more := _more_checks(found)) is None:
        settle = "it would take more battles to settle" + ", unless the judges are biased" * bool(
            start
        )
    else:
        settle = f"about {more:,} {'more ' * bool(found.checks)}checks would settle it"
    return f"{start}{claim}: {wins}, and {settle}."


def grounds(found: Ranking) -> str:
    """What the intervals rest on."""
    battles, aside = f"{found.battles:,} battles", found.checks - found.checks_used
    if found.basis == "judges":
        part = f"{found.battles - found.battles_unjudged:,} of " * bool(found.battles_unjudged)
        text = f"That rests on verdicts on {part}{battles}."
        text += " The intervals leave out the judges' bias, which only checks can show."
        if 0 < found.checks < LEAST_CHECKS:
            text += f" Fewer than {LEAST_CHECKS} checks correct only their own battles."
            aside = 0
    else:
        text = f"That rests on {battles} and {found.checks_used:,} checks"
        text += ", and allows for the judges' bias." if found.judges else "."
        if found.basis == "picked checks":
            text += " Most checks are your own picks, so it holds if you picked them at random."
    if aside:
        text += (
            f" {aside:,} checks of your own picking go against the judges too often to be a random "
            "sample, so they correct only their own battles."
        )
    if found.checks_gone:
        text += f" Kept, of battles that are no longer in the data: {found.checks_gone:,} checks."
    return text


def next_step(found: Ranking) -> tuple[str, str | None]:
    """Advice, and a command that follows it."""
    if found.checks_waiting:
        return finish_checks(found, "battles", "winner", "ranking", found.has_text)
    count, why = max(EACH * len(found.table), 100, found.checks), "narrow the intervals"
    if found.basis == "judges":
        why = "allow for the judges' bias" if found.judges else "rate the models"
    if len(found.table) == 2 and found.table[0]["rating"] is not None:
        if found.basis != "judges" and found.win_rate(*(x["model"] for x in found.table)).low > 0.5:
            return "No more checks are needed to tell which is better.", None
        if more := _more_checks(found):
            count, why = more, "settle it"
    if (count := min(count, found.battles_open)) <= 0:
        return "No battle is left to check. Only more battles can narrow the intervals.", None
    advice = f"To {why}, check {count:,} {'more ' * bool(found.checks)}battles"
    if found.get("command"):
        return f"{advice}:", f"{found.command} --propose {count}"
    return f"{advice}: pass propose={count}.", None


def about(judge: Entry, found: Ranking) -> dict[str, str]:
    """By topic."""
    lines = {"Verdicts": f"Judged {judge['battles']:,} battles."}
    if judge["agreement"] is not None:
        lines["Agreement"] = (
            f"Agrees with {judge['agreement']:.0%} of the {judge['agreement_checks']:,} checks "
            "where both take a side."
        )
    for name, side, by in ("position", "first", "its ratings"), ("length", "longer", "the checks"):
        if lean := judge[name]:
            merit = "; only checks can tell whether that is a bias"
            if lean["expected"] is not None:
                verdict = "a bias" if lean["found"] else "no clear bias"
                merit = f", and {lean['expected']:.0%} by {by}: {verdict}"
            lines[name.title()] = f"The {side} side wins {lean['share']:.0%}{merit}."
    seems = "Beside the other judges, it seems" if found.basis == "judges" else "Seems"
    for topic, verb, sign in ("Favours", "favour", 1), ("Underrates", "underrate", -1):
        models = [
            f"{one['model']} by {sign * one['points']} points ({{}} to {{}})".format(
                *sorted([sign * one["low"], sign * one["high"]])
            )
            for one in judge["favours"][::sign]
            if sign * one["points"] > 0
        ]
        if models:
            lines[topic] = f"{seems} to {verb} {some(models)}."
    return lines


def against_rate(found: Ranking, model: str, rival: str, least: float) -> str | None:
    """Why the win rate cannot be vouched to be at least this. Without checks, it never can."""
    _, low, high = found.win_rate(model, rival)
    verdict = gate((-high, -low), -least, found.basis == "checks")
    if verdict == "within":
        return None
    if verdict == "over" and found.basis != "judges":
        return f"{model} wins at most {high:.1%} against {rival}, and the limit is {least:.1%}."
    why = f"may be as low as {low:.1%}" if found.basis == "checks" else "takes proposed checks"
    return f"It is not known whether {model} wins {least:.1%} against {rival}: it {why}."


def rank_range(line: Entry) -> str:
    best, worst = line["best_rank"], line["worst_rank"]
    return str(best) if best == worst else f"{best} to {worst}"


def _more_checks(found: Ranking) -> int | None:
    """In round tens."""
    if found.checks_to_settle is None or not found.battles_open:
        return None
    more = max(found.checks_to_settle - found.checks_used, 10 if found.checks_used else FEWEST)
    return min(10 * math.ceil(more / 10), found.battles_open)


def _leaderboard(found: Ranking) -> list[str]:
    moved = found.basis != "judges" and bool(found.judges)
    rows = [["Rank", "Rating", "95% interval", *["Moved by checks"] * moved, "Model"]]
    for line in found.table[:LISTED]:
        rating, before = line["rating"], line["judges_rating"]
        cells = ["-", "-"]
        if rating is not None:
            cells = [f"{rating:.0f}", f"{line['low']:.0f} to {line['high']:.0f}"]
        shift = "-" if None in (rating, before) else f"{round(rating - before):+}"
        rows.append([rank_range(line), *cells, *[shift] * moved, line["model"]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    lines = ["  " + "  ".join([*map(str.rjust, row, widths), row[-1]]) for row in rows]
    return lines + [f"  and {len(found.table) - LISTED:,} more"] * (len(found.table) > LISTED)


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )
