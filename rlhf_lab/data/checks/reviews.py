"""The answers of `rlhf-lab review`. They are read from its own log, so a killed one loses none."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from rlhf_lab.data.answers import AnswerLog
from rlhf_lab.data.checks.store import Answer, CheckStore, in_order

NAME = "review.sqlite"


def question_number(item: str) -> int:
    """By content, so it holds whatever becomes of the rows. A browser's numbers have 53 bits."""
    return int.from_bytes(hashlib.sha256(item.encode()).digest()[:8]) >> 12


def take_review(
    store: CheckStore, path: Path, shown: Callable[[int], str | None] | None = None
) -> None:
    """`shown` gives a question's sides a and b. By default, they are a proposal's, in order."""
    shown = shown or {question_number(item): item for item in store.proposals()}.get
    answers = []
    with closing(AnswerLog(path)) as log:
        for entry in log.history():
            sides, question = shown(entry.question), log.question(entry.question)
            if entry.label is None or sides is None or question is None:
                continue
            # A class is named from the list that was shown, since the file's may have changed.
            winners = (question.texts or {}).get("classes") or sides.split("-")
            answers.append(
                Answer(
                    item=in_order(sides),
                    winner=None if entry.label == 0.5 else winners[int(entry.label)],
                    reviewer=entry.annotator,
                    time=datetime.fromtimestamp(entry.time, UTC),
                    in_review=True,
                    withdrawn=entry.undone,
                )
            )
    store.add(answers)
