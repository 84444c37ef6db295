"""An audit's results: for the file, for each row, and for each annotator."""

from collections import Counter
from dataclasses import asdict

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rlhf_lab.auditing.predictions import AuditPredictions
from rlhf_lab.auditing.proposing import Entry
from rlhf_lab.core.attributes import Attributes
from rlhf_lab.data.checks.gathering import FORMAT
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.resolving import Resolved
from rlhf_lab.data.checks.store import Answer
from rlhf_lab.data.file_votes import File, FileVotes
from rlhf_lab.votes.estimate import NoiseEstimate
from rlhf_lab.votes.table import NO_SIDE, VoteTable, tally
from rlhf_lab.votes.words import annotator_table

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
        estimate: The `NoiseEstimate` behind them.
        to_check: The lines of `to_check.csv`. Fill them in, and pass them as `checked`.
    """

    def __init__(
        self,
        keys: Keys,
        predicted: AuditPredictions,
        judged: NoiseEstimate,
        stored: Resolved,
        bar: float,
    ) -> None:
        votes = keys.votes
        file, table, self.estimate = votes.file, votes.table, judged
        pair_counts, pair_notes = _about_pairs(table, predicted.alike)
        self.rows = _rows(votes, judged, bar, pair_notes)
        self.p_wrong = np.array([row["p_wrong"] for row in self.rows], float)
        self.annotators = annotator_table(judged, file.votes.names)
        self.to_check: list[Entry] = []
        leanings = {name: asdict(lean) for name, lean in judged.leanings.items()}
        reasons, checks = Counter(row["reason"] for row in self.rows), judged.checks
        unused = {reason: reasons[reason] for reason in UNUSED if reasons[reason]}
        rate, interval = judged.if_random or (None, ())
        super().__init__(
            format=FORMAT,
            item=votes.noun,
            reading=str(file.reading),
            rows_read=len(self.rows),
            rows_used=len(self.rows) - sum(unused.values()),
            rows_unused=unused,
            rows_removed=sum(row["removed"] for row in self.rows),
            votes=len(table.counted),
            ties=int((file.votes.label == 0.5).sum()),
            pairs=int(table.tally.any(1).sum()),
            noise_rate=judged.rate,
            noise_rate_interval=list(judged.interval),
            basis=judged.basis,
            checks=len(checks),
            checks_proposed=int((checks.drawn & checks.checked).sum()),
            checks_tied=int((checks.answer == NO_SIDE).sum()),
            checks_gone=stored.gone,
            checks_waiting=len(stored.open),
            rounds_spoiled=stored.spoiled,
            added_since_checks=stored.added,
            reviewers=[name for name in checks.reviewers if name],
            disagreements=[_dispute(keys, item, answers) for item, answers in stored.split.items()],
            removal_bar=bar,
            if_picked_at_random=judged.if_random and {"rate": rate, "interval": list(interval)},
            model_disagreement=judged.disagreement,
            opinions={name: _agreement(x, judged) for name, x in predicted.opinions.items()},
            **{f"{name}_bias": leanings.get(name) for name in ("position", "length", "formatting")},
            progress_share=None,
            duplicates=int(table.repeated.sum()),
            contradictions=int(((table.tally > 0).sum(1) > 1).sum()),
            **pair_counts,
            **{
                key: [one["annotator"] for one in self.annotators if one["verdict"] == verdict]
                for key, verdict in [("spammers", "spammer"), ("adversaries", "adversary")]
            },
        )
        # The command fills these in.
        self.update(
            source=None,
            options={},
            command=None,
            out=None,
            proposed=0,
            files=[],
            train_command=None,
        )


def _about_pairs(table: VoteTable, alike: np.ndarray | None) -> tuple[Entry, dict[str, np.ndarray]]:
    """Keys for `audit.json`, and notes on each pair. Classes have neither."""
    keys = "cycles", "pairs_in_cycles", "pairs_alike"
    if alike is None:
        return dict.fromkeys(keys), {}
    triples, on_cycle = _cycles(table)
    values = triples, int(on_cycle.sum()), int((alike & table.tally.any(1)).sum())
    notes = {"in a cycle": on_cycle, "the encoder cannot tell the sides apart": alike}
    return dict(zip(keys, values, strict=True)), notes


def _cycles(table: VoteTable) -> tuple[int, np.ndarray]:
    """How many triples go round by majority, and which pairs lie on a cycle of any length."""
    lead, sides = np.diff(table.tally)[:, 0], np.unique(table.ids, return_inverse=True)[1]
    (winner, loser), size = np.where(lead > 0, sides.T[::-1], sides.T), sides.max() + 1

    def graph(edges: np.ndarray) -> sparse.csr_array:
        ones = np.ones(edges.sum(), np.int64)
        return sparse.csr_array((ones, (winner[edges], loser[edges])), (size, size))

    _, group = connected_components(graph(lead != 0), connection="strong")
    on_cycle = (lead != 0) & (group[winner] == group[loser])
    beats, piece = graph(on_cycle), 1024  # in pieces, since the whole product can be dense
    closed = (
        (beats[at : at + piece] @ beats).multiply(beats[:, at : at + piece].T).sum()
        for at in range(0, size, piece)
    )
    return int(sum(closed)) // 3, on_cycle


def _agreement(margin: np.ndarray, judged: NoiseEstimate) -> dict[str, float | None]:
    """How often an outside opinion sides with the votes, and with the checks."""
    shares, votes = {}, judged.votes.counted
    answers = {
        "votes": (margin[votes.item], votes.choice),
        "checks": (margin, judged.checks.answer),
    }
    for name, (own, choice) in answers.items():
        agrees = ((own > 0) == choice)[(choice >= 0) & (own != 0)]
        shares[name] = float(agrees.mean()) if len(agrees) else None
    return shares


def _dispute(keys: Keys, item: int, answers: list[Answer]) -> Entry:
    row = int(keys.votes.rows[item])
    return {
        "row": row,
        "answers": {one.reviewer: keys.answer(keys.of_row(row), one.winner) for one in answers},
    }


def majority_votes(votes: FileVotes) -> tuple[np.ndarray, np.ndarray]:
    """For each row, a vote that stands for the majority of its own; and whether it has one."""
    row, choice, chosen = votes.file.votes.row, votes.table.choice, votes.first_vote.copy()
    count = tally(row, choice, len(chosen), votes.table.choices)
    second, first = np.sort(count, 1)[:, -2:].T
    leading = np.flatnonzero(choice == count.argmax(1)[row])[::-1]
    chosen[row[leading]] = leading
    return chosen, first > second


def _rows(
    votes: FileVotes, judged: NoiseEstimate, bar: float, pair_notes: dict[str, np.ndarray]
) -> list[Entry]:
    """A row of several votes stands for their majority, and each vote gets a column too."""
    file, table, (vote, used) = votes.file, votes.table, majority_votes(votes)
    p_wrong, removed = judged.p_wrong, used & (judged.p_wrong >= bar)[vote]
    item, choice, names = table.item[vote], table.choice[vote], file.votes.names
    own, most = table.counted.tally[item, choice], table.counted.tally.max(1)[item]
    even, contradicted = table.evenly_split[vote], (table.tally > 0).sum(1) > 1
    checked = judged.checks.checked[item]
    unreliable = judged.annotators[:, 1] > UNRELIABLE * (1 - 1 / table.choices)
    notes = {
        "checked: wrong": checked & (p_wrong[vote] > 0.5),
        "checked: right": checked & (p_wrong[vote] < 0.5),
        "checked: a tie": checked & np.isnan(p_wrong[vote]),
        "the model disagrees": judged.predicted[item, choice] < judged.predicted[item].max(1),
        "outvoted": own < most,
        "evenly split": even,
        "contradicted": contradicted[item] & (own == most) & ~even,
        "unreliable annotator": unreliable[file.votes.annotator[vote]] & (len(names) > 1),
        "duplicate": table.repeated[vote],
        **{note: where[item] for note, where in pair_notes.items()},
        "too little to judge by": np.isnan(p_wrong[vote]) & ~checked,
    }
    code = sum(where.astype(int) << bit for bit, where in enumerate(notes.values()))
    reasons = {
        one: "; ".join(note for bit, note in enumerate(notes) if one >> bit & 1)
        for one in np.unique(code).tolist()
    }
    decided, answered = (
        np.bincount(file.votes.row, x) > 0 for x in (table.decided, ~np.isnan(file.votes.label))
    )
    identical = np.equal(*votes.ids[:, [0, -1]].T) & table.pairs
    why_not = np.select([identical, decided, answered], [IDENTICAL, SPLIT, TIE], NO_ANSWER).tolist()
    doubted = "unlike the checked answers" if judged.uses_checks else "its annotator is often wrong"
    rows: list[Entry] = []
    for row, (chance, one) in enumerate(zip(p_wrong[vote], np.asarray(code).tolist(), strict=True)):
        unopposed = doubted if chance > 0.5 else "nothing against it"
        reason = (reasons[one] or unopposed) if used[row] else why_not[row]
        shown = _chance(chance) if used[row] else None
        rows.append({"row": row, "p_wrong": shown, "reason": reason, "removed": bool(removed[row])})
    lines = getattr(file, "lines", [0])  # 0 where the source has none
    for entry, line in zip(rows, lines if lines[0] else (), strict=False):
        entry["line"] = int(line)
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


def _chance(value: float) -> float | None:
    """Six figures, not six decimals, so that the least suspect rows keep their order."""
    return None if value != value else float(f"{value:.6g}")
