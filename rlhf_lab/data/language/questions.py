"""Questions with their answers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import public
from rlhf_lab.data.files.tables import Column, read_examples
from rlhf_lab.data.language.conversations import daily_dialog
from rlhf_lab.data.language.splits import hold_out

# DailyDialog's acts, as words that a small language model knows.
ACTS = {
    "inform": "statement",
    "question": "question",
    "directive": "request",
    "commissive": "promise",
}
ACT_WORDS = 20  # longer utterances tend to do several things


@dataclass(frozen=True)
class Question:
    text: str
    answer: str


Item = TypeVar("Item", bound=Question)


def read_questions(
    path: Path, question_column: str | None, answer_column: str | None, encoding: str | None = None
) -> list[Question]:
    asked = [question_column] if question_column else ["question", "prompt", "input", "text"]
    answered = [answer_column] if answer_column else ["answer", "label", "target", "output"]
    columns = {
        "question": Column(asked, "env.question_column"),
        "answer": Column(answered, "env.answer_column"),
    }
    for row in (rows := read_examples(path, columns, encoding)):
        if "\n" in row.text(1):
            raise LabError(f"{row.where}: an answer must be one line.")
    return [Question(row.text(0), row.text(1)) for row in rows]


def train_and_test(
    read: Callable[[Path], list[Item]], path: str, test_path: str | None
) -> tuple[list[Item], list[Item]]:
    """Without a test file, a fifth is held out. No test text stays in the training set."""
    train = read(public.locate(path))
    if test_path is None:
        return hold_out(train, lambda item: item.text, path)
    test = read(public.locate(test_path))
    return _without(train, test), test


def dialogue_acts() -> tuple[list[Question], list[Question]]:
    """Short utterances for training and testing, with each act as common as the others."""
    dialogues = daily_dialog()

    def balanced(split: str) -> list[Question]:
        turns = (turn for dialogue in dialogues[split] for turn in dialogue)
        acts = {text: act for text, act in turns if len(text.split()) <= ACT_WORDS}
        each = [[Question(t, ACTS[a]) for t, a in acts.items() if a == act] for act in ACTS]
        return [question for row in zip(*each, strict=False) for question in row]

    test = balanced("test")
    return _without(balanced("train"), test), test


def _without(train: list[Item], test: list[Item]) -> list[Item]:
    tested = {item.text for item in test}
    return [item for item in train if item.text not in tested]
