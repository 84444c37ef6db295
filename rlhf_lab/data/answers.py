"""What people were asked, and what they said: an SQLite file that outlives any crash."""

import hashlib
import io
import json
import secrets
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rlhf_lab.core.capabilities import Scene
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import keep_private
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.data.files.arrays import pack_arrays
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.data.preferences.label_export import write_preferences, write_records
from rlhf_lab.data.preferences.votes import WINNERS
from rlhf_lab.migrations.answers import MIGRATIONS
from rlhf_lab.text.chat import SPOKEN, SPOKEN_OF_TOOLS, Content, as_bytes, from_bytes

FORMAT = 3
SCHEMA = f"""
BEGIN;
CREATE TABLE run (
    token TEXT NOT NULL,
    port INTEGER               -- where the page was last served
);
INSERT INTO run (token) VALUES ('{{token}}');
CREATE TABLE questions (
    number INTEGER PRIMARY KEY,
    swapped INTEGER NOT NULL,  -- whether b is shown on the left
    truth REAL,                -- the label by true reward, where there is one
    texts TEXT,                -- JSON: prompt, and response_a and response_b or else classes
    arrays BLOB NOT NULL,      -- an .npz of the pair and of what it takes to film each side
    twice INTEGER NOT NULL DEFAULT 0  -- whether two people are to label it
);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    question INTEGER NOT NULL REFERENCES questions,
    annotator TEXT NOT NULL,
    label REAL,                -- 0: a, 1: b, 0.5: a tie, or a place in classes; NULL: skipped
    time REAL NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX once ON answers (question, annotator) WHERE NOT undone;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
PAIR = "obs", "action", "mask", "id", "terminated"
# The count of labels that stand, for a row of `questions`.
LABELS = "(SELECT COUNT(label) FROM answers WHERE question = number AND NOT undone)"


@dataclass(frozen=True)
class Question:
    """A row of the `questions` table. It has texts, a pair of segments, or both."""

    number: int
    swapped: bool
    truth: float | None = None
    texts: dict[str, Any] | None = None
    pair: Segments | None = None
    scenes: Sequence[Scene] = ()
    twice: bool = False

    @property
    def segments(self) -> Segments:
        assert self.pair is not None
        return self.pair

    def sides(self) -> frozenset[bytes]:
        """A digest of what is seen on each side. There is only one if the two look the same."""
        if self.texts:
            texts = self.texts
            seen = [json.dumps([texts["prompt"], texts[f"response_{s}"]]).encode() for s in "ab"]
        else:
            arrays = self.segments.obs, self.segments.action, self.segments.mask
            seen = [b"".join(a[s].cpu().numpy().tobytes() for a in arrays) for s in range(2)]
        return frozenset(hashlib.sha256(side).digest() for side in seen)


class Answer(NamedTuple):
    id: int
    question: int
    annotator: str
    label: float


class Entry(NamedTuple):
    """A row of the `answers` table."""

    id: int
    question: int
    annotator: str
    label: float | None  # None: a skip
    time: float  # when it was given, in seconds since 1970
    undone: bool


class AnswerLog:
    """Any thread may use it. Whatever a method has written is on disk when it returns.

    Args:
        path: The file, which is created if need be.
        upgrade: Whether to migrate an earlier format and keep the file from other users, as
            serving it needs. Reading does not, so that exporting leaves a file as it is.
    """

    def __init__(self, path: Path, upgrade: bool = False) -> None:
        self.path, self.lock = path, threading.Lock()
        if upgrade or not path.exists():
            keep_private(path)  # it holds the token, and SQLite gives new journals the same mode
            with suppress(FileNotFoundError):
                path.with_name(f"{path.name}-journal").chmod(0o600)
        with self._guarded():
            self.database = sqlite3.connect(path, timeout=30, check_same_thread=False)
            self.database.execute("PRAGMA synchronous = FULL")
            (version,) = self.database.execute("PRAGMA user_version").fetchone()
            if not version:
                self.database.executescript(SCHEMA.format(token=secrets.token_urlsafe(18)))
            elif upgrade and version < FORMAT:
                steps = " ".join(MIGRATIONS[old] for old in range(version, FORMAT))
                self.database.executescript(
                    f"BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT;"
                )
        if version > FORMAT:
            raise LabError(f"{path} has a newer format than this version reads. Upgrade rlhf-lab.")
        self.token: str = self._run("SELECT token FROM run")[0][0]

    @property
    def port(self) -> int | None:
        return self._run("SELECT port FROM run")[0][0]

    @port.setter
    def port(self, port: int) -> None:
        self._run("UPDATE run SET port = ?", port)

    def add(self, questions: Sequence[Question]) -> None:
        rows = []
        for one in questions:
            arrays = (
                {name: x.cpu().numpy() for name, x in one.pair.columns().items()}
                if one.pair
                else {}
            )
            for side, scene in enumerate(one.scenes):
                arrays |= {f"{side}_{name}": values for name, values in scene.items()}
            texts = one.texts and json.dumps(one.texts)
            rows.append((one.number, one.swapped, one.truth, texts, pack_arrays(arrays), one.twice))
        with self._guarded(), self.database:
            # After a crash a round is asked again, but the questions that people saw must stand.
            self.database.executemany(
                "INSERT INTO questions VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (number) DO UPDATE SET twice = twice OR excluded.twice",
                rows,
            )

    def discard(self, numbers: Collection[int]) -> None:
        """Those of these questions that nobody has ever answered."""
        self._run(
            "DELETE FROM questions WHERE number IN (SELECT value FROM json_each(?)) "
            "AND number NOT IN (SELECT question FROM answers)",
            json.dumps(list(numbers)),
        )

    def question(self, number: int) -> Question | None:
        # Formats 1 and 2 have no column `twice`.
        for _, swapped, truth, texts, packed, *twice in self._run(
            "SELECT * FROM questions WHERE number = ?", number
        ):
            # NumPy parses each header with `ast`, which two threads can break on Python 3.11.
            with self.lock, np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
                parts = [torch.from_numpy(arrays[name]) for name in PAIR if name in arrays]
                scenes = [{k[2:]: arrays[k] for k in arrays if k[0] == side} for side in "01"]
            pair = Segments(*parts) if parts else None
            texts = texts and json.loads(texts)
            return Question(number, bool(swapped), truth, texts, pair, scenes, any(twice))
        return None

    def questions(self) -> Iterator[Question]:
        numbers = self._run("SELECT number FROM questions ORDER BY number")
        return (found for (number,) in numbers if (found := self.question(number)))

    def open_questions(self) -> list[int]:
        """Those that nobody has labelled or skipped."""
        return self._numbers("number NOT IN (SELECT question FROM answers WHERE NOT undone)")

    def second_opinions_wanted(self) -> list[int]:
        """Those that are asked twice and have one label. A skip is no opinion."""
        return self._numbers(f"twice AND {LABELS} = 1")

    def skipped(self, annotator: str | None = None) -> list[int]:
        """Those that still lack a label, and that this annotator, or anyone, has skipped."""
        skips = "SELECT question FROM answers WHERE label IS NULL AND NOT undone"
        own = "annotator = COALESCE(?, annotator)"
        return self._numbers(f"number IN ({skips} AND {own}) AND {LABELS} <= twice", annotator)

    def questions_for(self, annotator: str) -> list[int]:
        """Second opinions, then open questions, then those that others have skipped.

        Second opinions come first so that someone who stays only a while still gives them.
        """
        own = "SELECT question FROM answers WHERE annotator = ? AND NOT undone"
        dealt_with = {number for (number,) in self._run(own, annotator)}
        wanted = self.second_opinions_wanted() + self.open_questions() + self.skipped()
        return [number for number in dict.fromkeys(wanted) if number not in dealt_with]

    def known_as(self, name: str) -> str:
        """The name as it was first spelled: "ada" must not give a second opinion on "Ada"."""
        names = self._run("SELECT annotator FROM answers GROUP BY annotator ORDER BY MIN(id)")
        alike = [known for (known,) in names if _folded(known) == _folded(name)]
        return alike[0] if alike and name not in alike else name

    def answer(self, question: int, annotator: str, label: float | None) -> float | None:
        """Returns the label that stands: the annotator's first, so a repeat does no harm."""
        query = (
            "INSERT OR IGNORE INTO answers (question, annotator, label, time) VALUES (?, ?, ?, ?)"
        )
        self._run(query, question, annotator, label, time.time())
        standing = "SELECT label FROM answers WHERE question = ? AND annotator = ? ORDER BY id DESC"
        return self._run(standing, question, annotator)[0][0]

    def undo(self, annotator: str) -> int | None:
        """Takes back the annotator's latest answer or skip, and returns its question."""
        latest = (
            "SELECT id, question FROM answers WHERE annotator = ? AND NOT undone ORDER BY id DESC"
        )
        for answer, question in self._run(f"{latest} LIMIT 1", annotator):
            self._run("UPDATE answers SET undone = 1 WHERE id = ?", answer)
            return question
        return None

    def unskip(self, annotator: str) -> None:
        """Takes back the annotator's skips, where a label is still wanted."""
        query = (
            "UPDATE answers SET undone = 1 WHERE annotator = ? AND label IS NULL "
            "AND question IN (SELECT value FROM json_each(?))"
        )
        self._run(query, annotator, json.dumps(self.skipped(annotator)))

    def history(self) -> list[Entry]:
        """Every answer and skip that was ever given, in order, even if it was taken back."""
        rows = self._run(f"SELECT {', '.join(Entry._fields)} FROM answers ORDER BY id")
        return [Entry._make([*row, bool(undone)]) for *row, undone in rows]

    def counts(self, annotator: str) -> tuple[int, int]:
        """Of the questions that have been dealt with, and of this annotator's answers."""
        query = (
            "SELECT COUNT(DISTINCT question), TOTAL(annotator = ?) FROM answers WHERE NOT undone"
        )
        done, own = self._run(query, annotator)[0]
        return done, int(own)

    def labelled(self, after: int = 0) -> list[Answer]:
        """The answers that stand and are no skips, in the order in which they were given."""
        rows = self._run(
            "SELECT id, question, annotator, label FROM answers "
            "WHERE id > ? AND NOT undone AND label IS NOT NULL ORDER BY id",
            after,
        )
        return [Answer(*row) for row in rows]

    def undone(self) -> set[int]:
        return {answer for (answer,) in self._run("SELECT id FROM answers WHERE undone")}

    def on_text(self) -> bool:
        return bool(self._run("SELECT 1 FROM questions WHERE texts IS NOT NULL LIMIT 1"))

    def questions_of(self, answers: Sequence[Answer]) -> list[Question]:
        return [found for answer in answers if (found := self.question(answer.question))]

    def export(self, path: Path) -> int:
        """As a preference file, unless there are no labels. Returns how many there are."""
        answers = self.labelled()
        questions = self.questions_of(answers)
        shown_first = ["ab"[question.swapped] for question in questions]
        if answers and self.on_text():
            said = (
                {"winner": WINNERS[a.label], "annotator": a.annotator, "shown_first": side}
                for a, side in zip(answers, shown_first, strict=True)
            )
            write_records(
                path, ((q.texts or {}) | more for q, more in zip(questions, said, strict=True))
            )
        elif answers:
            labels = as_labels(questions, answers, [0] * len(answers))
            names = [answer.annotator for answer in answers]
            write_preferences(path, labels, names, shown_first=np.array(shown_first))
        return len(answers)

    def close(self) -> None:
        with self.lock:
            self.database.close()

    def _numbers(self, condition: str, *values: Any) -> list[int]:
        """The newest questions first, since they are about the latest policy."""
        query = f"SELECT number FROM questions WHERE {condition} ORDER BY number DESC"
        return [number for (number,) in self._run(query, *values)]

    def _run(self, query: str, *values: Any) -> list[Any]:
        with self._guarded(), self.database:
            return self.database.execute(query, values).fetchall()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self.lock:
                yield
        except sqlite3.Error as error:
            raise LabError(f"{self.path} cannot be used: {error}.") from error


def question_texts(file: TextPreferences, row: int) -> dict[str, Content]:
    """A `Question`'s `texts`. A conversation keeps its turns."""
    names = "prompt", "response_a", "response_b"
    return dict(zip(names, map(_blind, file.contents(row)), strict=True))


def as_labels(questions: Sequence[Question], answers: Sequence[Answer], who: list[int]) -> Labels:
    pairs = Segments.join([question.segments[None] for question in questions])
    target = torch.tensor([[[1 - answer.label, answer.label]] for answer in answers])
    given = torch.ones(len(answers), 1, dtype=torch.bool)
    return Labels(pairs, target, given, torch.tensor(who), ~given[:, 0])


def _blind(content: Content) -> Content:
    """Less a message's other fields, such as a rating, which could give the vote away."""
    if isinstance(content, list):
        shown = "role", "content", *SPOKEN, *SPOKEN_OF_TOOLS
        content = [{key: message[key] for key in shown if key in message} for message in content]
    return from_bytes(as_bytes(content, "replace"))  # no page can hold half of a surrogate pair


def _folded(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().split()
