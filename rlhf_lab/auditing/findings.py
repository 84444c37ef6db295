"""An audit's results: for the file, for each row, and for each annotator."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from rlhf_lab.auditing.biases import Lean
from rlhf_lab.auditing.checks import Entry
from rlhf_lab.auditing.comparisons import Comparisons
from rlhf_lab.auditing.judgement import Assessment
from rlhf_lab.auditing.poll import NO_SIDE, Grouped, tally
from rlhf_lab.auditing.predictions import File, Predictions
from rlhf_lab.core.attributes import Attributes
from rlhf_lab.denoisers.label_model import FEW_LABELS, rate_columns

FORMAT = 2
UNUSED = IDENTICAL, NO_ANSWER, TIE, SPLIT = "identical sides", "no answer", "tie", "split row"
UNRELIABLE = 0.7  # of the error rate of guessing


class Findings(Attributes):
    """The keys of `audit.json`, as attributes too, with the lines of the CSV files.

    Example:
        >>> found = rlhf_lab.audit("votes.jsonl", propose=100)
        >>> found.noise_rate, found.noise_rate_interval, found.p_wrong, found.to_check

    Attributes:
        p_wrong: For each row, the chance that its label is wrong; NaN if it was not judged.
        rows: The lines of `labels.csv`.
        annotators: The lines of `annotators.csv`.
        to_check: The lines of `to_check.csv`. Fill them in, and pass them as `checked`.
    """

    def __init__(
        self, file: File, compared: Grouped, features: Predictions, judged: Assessment
    ) -> None:
        pair_counts, pair_notes = _about_pairs(compared, features, judged)
        self.rows = _rows(file, compared, judged, pair_notes)
        self.p_wrong = np.array([row["p_wrong"] for row in self.rows], float)
        self.annotators = _annotators(file, compared, judged)
        self.to_check: list[Entry] = []
        reasons, checks = Counter(row["reason"] for row in self.rows), judged.checks
        unused = {reason: reasons[reason] for reason in UNUSED if reasons[reason]}
        rate, interval = judged.if_random or (None, ())
        super().__init__(
            format=FORMAT,
            item=compared.noun,
            reading=str(file.reading),
            rows_read=len(self.rows),
            rows_used=len(self.rows) - sum(unused.values()),
            rows_unused=unused,
            rows_removed=sum(row["removed"] for row in self.rows),
            votes=len(compared.ballots.item),
            ties=int((file.votes.label == 0.5).sum()),
            pairs=int(compared.tally.any(0).sum()),
            noise_rate=judged.rate,
            noise_rate_interval=list(judged.interval),
            basis=judged.basis,
            checks=len(checks),
            checks_proposed=int((checks.round > 0).sum()),
            checks_tied=int((checks.choice == NO_SIDE).sum()),
            if_picked_at_random=judged.if_random and {"rate": rate, "interval": list(interval)},
            model_disagreement=judged.disagreement,
            opinions=judged.opinions,
            position_bias=judged.position and asdict(judged.position),
            progress_share=None,
            duplicates=int(compared.duplicate.sum()),
            contradictions=int(compared.contradicted.sum()),
            **pair_counts,
            **{
                key: [one["annotator"] for one in self.annotators if one["verdict"] == verdict]
                for key, verdict in [("spammers", "spammer"), ("adversaries", "adversary")]
            },
        )
        # The command fills these in.
        self.update(source=None, options={}, command=None, out=None, proposed=0, files=[])


def _about_pairs(
    compared: Grouped, predicted: Predictions, judged: Assessment
) -> tuple[Entry, dict[str, np.ndarray]]:
    """Keys for `audit.json`, and notes on each pair. Classes have neither."""
    keys = "length_bias", "formatting_bias", "cycles", "pairs_in_cycles", "pairs_alike"
    alike, lengths = predicted.alike, predicted.lengths
    if not isinstance(compared, Comparisons) or alike is None or lengths is None:
        return dict.fromkeys(keys), {}
    triples, on_cycle = compared.cycles()
    markup = predicted.traits.get("formatting")
    values = (
        _lean(lengths, compared, judged),
        None if markup is None else _lean(markup.sum(1)[compared.sides], compared, judged),
        triples,
        int(on_cycle.sum()),
        int((alike & compared.tally.any(0)).sum()),
    )
    notes = {"in a cycle": on_cycle, "the encoder cannot tell the sides apart": alike}
    return dict(zip(keys, values, strict=True)), notes


def _lean(amounts: np.ndarray, compared: Grouped, judged: Assessment) -> Entry | None:
    """Towards the side that has more. Only checks can say how often that one should win."""
    ballots, gap = compared.ballots, np.diff(amounts)[compared.ballots.item, 0]
    more, expected, doubt = (gap > 0).astype(int), 0.5, 0.0
    if judged.anchored and gap.any():
        better = judged.posterior[ballots.item, more]
        flipped = better + (1 - 2 * better) * judged.annotators[ballots.annotator, 0]
        expected, doubt = float(flipped[gap != 0].mean()), len(judged.checks) ** -0.5 / 2
    lean = Lean.of((ballots.choice == more)[gap != 0], expected, doubt)
    return None if lean is None else asdict(lean)


def speakers(compared: Grouped) -> tuple[np.ndarray, np.ndarray]:
    """For each row, a vote that stands for the majority of its own; and whether it has one."""
    count = tally(compared.row, compared.choice, len(compared.first_vote), len(compared.tally))
    second, first = np.sort(count, 0)[-2:]
    speaker = compared.first_vote.copy()
    leading = np.flatnonzero(compared.choice == count.argmax(0)[compared.row])[::-1]
    speaker[compared.row[leading]] = leading
    return speaker, first > second


def editor_lines(file: File) -> list[int] | None:
    """Where each row starts, if the source has lines."""
    lines = getattr(file, "lines", None)
    return None if lines is None or not lines[0] else lines.tolist()


def _rows(
    file: File, compared: Grouped, judged: Assessment, pair_notes: dict[str, np.ndarray]
) -> list[Entry]:
    """A row of several votes stands for their majority, and each vote gets a column too."""
    speaker, used = speakers(compared)
    p_wrong = np.where(compared.checked & compared.decided, 0, compared.spread(judged.p_wrong))
    removed = used & (compared.spread(judged.wrong) == 1)[speaker]
    item, choice, names = compared.item[speaker], compared.choice[speaker], file.votes.names
    tallies = compared.ballots.tally[:, item]
    own, most = tallies[choice, np.arange(len(item))], tallies.max(0)
    even = (own == most) & (most > 0) & ((tallies == most).sum(0) > 1)
    checked = np.isin(item, judged.checks.item)
    unreliable = judged.annotators[:, 1] > UNRELIABLE * (1 - 1 / len(tallies))
    notes = {
        "checked: wrong": checked & (p_wrong[speaker] > 0.5),
        "checked: right": checked & (p_wrong[speaker] < 0.5),
        "checked: a tie": checked & np.isnan(p_wrong[speaker]),
        "the model disagrees": judged.model[item, choice] < judged.model[item].max(1),
        "outvoted": own < most,
        "evenly split": even,
        "contradicted": compared.contradicted[item] & (own == most) & ~even,
        "unreliable annotator": unreliable[file.votes.annotator[speaker]] & (len(names) > 1),
        "duplicate": compared.duplicate[speaker],
        **{note: where[item] for note, where in pair_notes.items()},
        "too little to judge by": np.isnan(p_wrong[speaker]) & ~checked,
    }
    code = sum(where.astype(int) << bit for bit, where in enumerate(notes.values()))
    reasons = {
        one: "; ".join(note for bit, note in enumerate(notes) if one >> bit & 1)
        for one in np.unique(code).tolist()
    }
    decided, answered = (
        np.bincount(compared.row, x) > 0 for x in (compared.decided, ~np.isnan(file.votes.label))
    )
    identical = compared.identical[speaker] if isinstance(compared, Comparisons) else 0 * used > 0
    why_not = np.select([identical, decided, answered], [IDENTICAL, SPLIT, TIE], NO_ANSWER).tolist()
    doubted = "unlike the checked answers" if judged.anchored else "its annotator is often wrong"
    rows: list[Entry] = []
    for row, (chance, one) in enumerate(
        zip(p_wrong[speaker], np.asarray(code).tolist(), strict=True)
    ):
        unopposed = doubted if chance > 0.5 else "nothing against it"
        reason = (reasons[one] or unopposed) if used[row] else why_not[row]
        shown = _chance(chance) if used[row] else None
        rows.append({"row": row, "p_wrong": shown, "reason": reason, "removed": bool(removed[row])})
    for entry, line in zip(rows, editor_lines(file) or (), strict=False):
        entry["line"] = line
    _add_each_vote(rows, file, p_wrong)
    return rows


def _add_each_vote(rows: list[Entry], file: File, p_wrong: np.ndarray) -> None:
    """Where every row has a vote from each annotator, in a column of their own."""
    votes = file.votes
    each = len(votes.row) // len(rows)
    regular = np.arange(len(rows)).repeat(each), np.tile(votes.annotator[:each], len(rows))
    if len(set(regular[1][:each])) == each > 1 and np.array_equal(
        regular, (votes.row, votes.annotator)
    ):
        for row, who, chance in zip(votes.row, votes.annotator, p_wrong, strict=True):
            rows[row][f"p_wrong_{votes.names[who]}"] = _chance(chance)


def _annotators(file: File, compared: Grouped, judged: Assessment) -> list[Entry]:
    votes, known = file.votes, judged.basis != "nothing"
    labels = np.bincount(votes.annotator, ~np.isnan(votes.label))
    decided = np.bincount(compared.ballots.annotator, minlength=len(labels)) * known
    guessing, entries = 1 - 1 / compared.ballots.choices, []
    for name, count, counted, (rate, low, high) in zip(
        votes.names, labels, decided, judged.annotators, strict=True
    ):
        if counted < FEW_LABELS:
            verdict = "too few votes" if known else "too little to judge by"
        elif low > 1.1 * guessing:
            verdict = "adversary"
        else:
            verdict = "spammer" if low > 0.66 * guessing and high > 0.96 * guessing else ""
        cells: dict[str, Any] = rate_columns(counted, rate, low, high)
        entries.append({"annotator": name, "labels": int(count), **cells, "verdict": verdict})
    return [entry for entry in entries if entry["annotator"]]


def _chance(value: float) -> float | None:
    """Six figures, not six decimals, so that the least suspect rows keep their order."""
    return None if value != value else float(f"{value:.6g}")
