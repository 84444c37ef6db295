"""`rlhf-lab review`: answers an audit's `to_check.csv` in the labelling page."""

import hashlib
import logging
import shlex
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from rlhf_lab.annotators.human.clips import Clips
from rlhf_lab.annotators.human.queue import QueryQueue
from rlhf_lab.annotators.human.server import serve
from rlhf_lab.auditing.checks import listed_rows, read_checks
from rlhf_lab.auditing.command import reopen, repeat, summary
from rlhf_lab.auditing.folder import TO_CHECK, earlier_checks
from rlhf_lab.auditing.predictions import fingerprint
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.answers import Answer, AnswerLog, Question
from rlhf_lab.data.file_votes import File, FileVotes
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.data.preferences.votes import WINNERS
from rlhf_lab.engine.signals import StopRequests

log = logging.getLogger(__name__)

UNDO_SECONDS = 5.0  # after the last answer, before the page closes


def review(
    folder: Path, instruction: str | None = None, host: str = "127.0.0.1", port: int | None = None
) -> str:
    """Serves the page until every row is answered or Ctrl-C is pressed, then repeats the audit."""
    file = reopen(folder)
    if not (folder / TO_CHECK).is_file():
        raise LabError(f"{folder} has no {TO_CHECK}. Repeat its audit with --propose 100.")
    votes = FileVotes(file)
    data, rows = fingerprint(file), listed_rows(folder / TO_CHECK, votes)
    checked = set(read_checks(earlier_checks(folder, [], data), votes).item.tolist())

    def is_open(row: int) -> bool:
        return votes.item[row] not in checked

    # A log for each round of proposals, named so that other data can never be given its answers.
    round_id = hashlib.sha256(repr(rows).encode()).hexdigest()
    path = folder / f"review-{data[:8]}-{round_id[:8]}.sqlite"
    with closing(AnswerLog(path, upgrade=True)) as answers:
        answers.add([q for q in _questions(file, rows) if is_open(_row(file, q.number))])
        before = answers.labelled()
        if answers.open_questions():
            _ask(answers, instruction or _instruction(file), host, port)
        # An earlier answer that the audit has taken may have been corrected there since.
        given = [
            a for a in answers.labelled() if a not in before or is_open(_row(file, a.question))
        ]
        lines = [{"row": _row(file, a.question), "answer": _answer(answers, a)} for a in given]
        left = len(answers.open_questions())

    log.info(f"Bringing the audit up to date. New answers: {len(given):,}.")
    report = summary(repeat(folder, lines), folder)
    again = shlex.join(["rlhf-lab", "review", str(folder)])
    return f"{report}\n\nLeft to check: {left:,}. To go on: {again}" if left else report


def _ask(answers: AnswerLog, instruction: str, host: str, port: int | None) -> None:
    total = answers.counts("")[0] + len(answers.open_questions())
    with closing(Clips(None, answers)) as clips, StopRequests() as stop:
        queue = QueryQueue(answers, clips, total, instruction)
        with serve(queue, host, port, setting="--") as url:
            log.info(f"Label at {url}")
            log.info(
                f"{len(answers.open_questions()):,} to check. Ctrl-C stops, and loses nothing."
            )
            last_open = time.monotonic()
            while stop.signal_number is None and time.monotonic() < last_open + UNDO_SECONDS:
                time.sleep(0.1)
                if answers.open_questions():
                    last_open = time.monotonic()
            queue.state = "paused" if answers.open_questions() else "finished"


def _questions(file: File, rows: list[int]) -> Iterator[Question]:
    """In random order, so that any part of a round is a fair sample of it.

    The sides are shuffled too, since the file's order may give its votes away.
    """
    rng = Stream(0, "review")
    places, swaps = rng.permutation(len(rows)).tolist(), (rng.uniform(len(rows)) < 0.5).tolist()
    for row, place, swapped in zip(rows, places, swaps, strict=True):
        number = place * len(file) + row  # the page asks in order of number
        if isinstance(file, Classes):
            texts = {"prompt": _printable(file.texts[file.text[row]]), "classes": file.classes}
            yield Question(number, False, texts=texts)
        elif isinstance(file, TextPreferences):
            parts = zip(["prompt", "response_a", "response_b"], file.row(row), strict=True)
            yield Question(number, swapped, texts={name: _printable(text) for name, text in parts})
        else:
            yield Question(number, swapped, pair=file.segments(np.array([row]))[0])


def _row(file: File, number: int) -> int:
    return number % len(file)


def _answer(answers: AnswerLog, answer: Answer) -> str:
    """A class is named from the list that was shown, since the file's may have changed."""
    (question,) = answers.questions_of([answer])
    classes = (question.texts or {}).get("classes")
    return classes[int(answer.label)] if classes else WINNERS[answer.label]


def _instruction(file: File) -> str:
    if isinstance(file, Classes):
        return "Pick the class that this text belongs to."
    if isinstance(file, TextPreferences):
        return "Pick the response that follows the prompt better, and is more correct."
    return "Pick the side on which the agent does its task better."


def _printable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no page can."""
    return text.encode(errors="replace").decode()
