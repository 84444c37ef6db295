"""`rlhf-lab review`: answers an audit's or a ranking's proposals in the labelling page."""

import logging
import shlex
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.annotators.human.clips import Clips
from rlhf_lab.annotators.human.queue import QueryQueue
from rlhf_lab.annotators.human.server import serve
from rlhf_lab.auditing.command import reopen, repeat, summary
from rlhf_lab.auditing.folder import locked
from rlhf_lab.core.errors import LabError
from rlhf_lab.data.answers import AnswerLog, Question, question_texts
from rlhf_lab.data.checks import reviews
from rlhf_lab.data.checks.gathering import RANKING, TO_CHECK, gather, read_record
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.resolving import resolve
from rlhf_lab.data.file_votes import File, FileVotes
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.engine.signals import StopRequests
from rlhf_lab.ranking import command as ranking
from rlhf_lab.ranking.summary import summary as ranking_summary

log = logging.getLogger(__name__)

UNDO_SECONDS = 5.0  # after the last answer, before the page closes
TWICE = 3  # one question in so many goes to a second reviewer too, if there is one


def review(
    folder: Path, instruction: str | None = None, host: str = "127.0.0.1", port: int | None = None
) -> str:
    """Serves the page until every item is answered or Ctrl-C is pressed, then repeats the audit
    or the ranking. A chat run's folder stands for the ranking in it.
    """
    if of_a_run := ranking.is_run(folder):
        run, folder = folder, folder / ranking.IN_A_RUN
    ranks = read_record(folder, RANKING) is not None
    if of_a_run and not ranks:
        line = shlex.join(["rlhf-lab", "rank", str(run), "--propose", "100"])
        raise LabError(f"This run has nothing to review yet. First pick some battles: {line}")
    keys = Keys(_battles(folder) if ranks else FileVotes(reopen(folder)))
    with closing(open_review(folder, keys)) as answers:
        if answers.open_questions() or answers.second_opinions_wanted() or answers.skipped():
            _ask(answers, instruction or _instruction(keys.votes.file), host, port)
    log.info(f"Bringing the {'ranking' if ranks else 'audit'} up to date.")
    if ranks:
        return ranking_summary(ranking.repeat(folder), folder)
    return summary(repeat(folder), folder)


def _battles(folder: Path) -> FileVotes:
    if not (votes := ranking.reopen(folder)).shows_text:
        raise LabError(
            f"These battles have no responses to show. Fill in the winners in {folder / TO_CHECK}, "
            "and repeat the ranking."
        )
    return votes


def open_review(folder: Path, keys: Keys) -> AnswerLog:
    """The folder's log, with a question for each proposal that waits."""
    with locked(folder):
        store = gather(keys, folder=folder)
        if not store.rounds:
            raise LabError(f"{folder} has no proposals. Repeat its command with --propose 100.")
        store.write(folder)  # what was typed in before this review must count as older
        answers = AnswerLog(folder / reviews.NAME, upgrade=True)
        questions = list(_questions(keys, resolve(store, keys).open))
        answers.discard(set(answers.open_questions()) - {one.number for one in questions})
        answers.add(questions)
    return answers


def _ask(answers: AnswerLog, instruction: str, host: str, port: int | None) -> None:
    total = answers.counts("")[0] + (waiting := len(answers.open_questions()))
    with closing(Clips(None, answers)) as clips, StopRequests() as stop:
        queue = QueryQueue(answers, clips, total, instruction)
        with serve(queue, host, port, setting="--") as url:
            log.info(f"Label at {url}")
            seconds, skips = len(answers.second_opinions_wanted()), len(answers.skipped())
            more = f", {seconds:,} for a second reviewer and {skips:,} skipped" * (not waiting)
            log.info(f"{waiting:,} to check{more}. Ctrl-C stops, and loses nothing.")
            last_open = time.monotonic()
            while stop.signal_number is None and time.monotonic() < last_open + UNDO_SECONDS:
                time.sleep(0.1)
                if not queue.finished():
                    last_open = time.monotonic()
            queue.state = "finished" if queue.finished() else "paused"


def _questions(keys: Keys, items: list[str]) -> Iterator[Question]:
    """The page asks in order of number, which is random, so any first part is a fair sample.

    Sides a and b are in the order of their ids. That is random too, and gives no vote away.
    """
    file = keys.votes.file
    for key in items:
        row, number = int(keys.votes.rows[keys.item(key)]), reviews.question_number(key)
        mirrored, pair = keys.of_row(row) != key, None
        texts: dict[str, Any] | None = None
        if isinstance(file, Classes):
            printable = keys.votes.texts(row)[0].encode(errors="replace").decode()
            texts = {"prompt": printable, "classes": file.classes}
        elif isinstance(file, TextPreferences):
            texts = dict(own := question_texts(file, row))
            texts |= (
                {"response_a": own["response_b"], "response_b": own["response_a"]}
                if mirrored
                else {}
            )
        else:
            pair = file.segments(np.array([row]))[0, [1, 0] if mirrored else [0, 1]]
        yield Question(number, False, texts=texts, pair=pair, twice=number % TWICE == 0)


def _instruction(file: File) -> str:
    if isinstance(file, Classes):
        return "Pick the class that this text belongs to."
    if isinstance(file, TextPreferences):
        return "Pick the response that follows the prompt better, and is more correct."
    return "Pick the side on which the agent does its task better."
