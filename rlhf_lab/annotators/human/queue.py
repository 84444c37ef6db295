"""Shares the open questions out among the people who are labelling."""

import threading
import time
from typing import Any, Literal

from rlhf_lab.annotators.human.clips import Clips
from rlhf_lab.data.answers import AnswerLog, Question
from rlhf_lab.data.control.thumbnails import Picture

HELD_SECONDS = 120  # after which someone else may get a question that was left on a screen
FILMED_AHEAD = 3

Side = Literal["left", "right"]
Key = Literal["left", "right", "tie", "skip"] | int  # a number is a place among the classes
State = Literal["running", "paused", "finished"]
Screen = dict[str, Any]


class QueryQueue:
    """Only it knows which side is shown where. An unknown question or key raises `KeyError`.

    Args:
        log: Holds the questions and the answers.
        clips: Draws the questions that have no texts.
        budget: How many questions there will be in all.
        instruction: Tells people what "better" means.
    """

    def __init__(self, log: AnswerLog, clips: Clips, budget: int, instruction: str = "") -> None:
        self.log, self.clips, self.budget, self.instruction = log, clips, budget, instruction
        self.state: State = "running"
        self.held: dict[str, tuple[int, float]] = {}  # each person's question, and until when
        self.lock = threading.Lock()

    def status(self) -> Screen:
        done, waiting = self.log.counts("")[0], len(self.log.open_questions())
        return {"state": self.state, "done": done, "waiting": waiting}

    def screen(self, name: str, wanted: int | None = None) -> Screen:
        """The person's current question, or their next."""
        with self.lock:
            now, waiting = time.monotonic(), self.log.open_questions()
            own = self.held.pop(name, (None, 0))[0] if wanted is None else wanted
            taken = {number for number, until in self.held.values() if until > now}
            free = [number for number in waiting if number not in taken]
            number = own if wanted is not None or own in free else next(iter(free), None)
            if number is not None:
                self.held[name] = number, now + HELD_SECONDS
        done, mine = self.log.counts(name)
        screen: Screen = {
            "done": done,
            "mine": mine,
            "waiting": len(waiting),
            "budget": self.budget,
            "instruction": self.instruction,
        }
        if number is None:
            return screen | {"question": None}
        for coming in number, *free[: FILMED_AHEAD + 1]:
            self.clips.order(coming)
        question = self._question(number)
        shown = dict(question.texts or {})
        for side in ("left", "right") if "response_a" in shown else ():
            shown[side] = shown.pop(f"response_{'ab'[_index(question, side)]}")
        return screen | {"question": shown | {"number": number}}

    def answer(self, name: str, number: int, key: Key) -> Screen:
        """The next screen. Its `saved` is the key that stands, which may be an earlier one."""
        labels = _labels(self._question(number))
        standing = self.log.answer(number, name, labels[key])
        saved = next(key for key, label in labels.items() if label == standing)
        return self.screen(name) | {"saved": saved}

    def undo(self, name: str) -> Screen:
        return self.screen(name, self.log.undo(name))

    def clip(self, number: int, side: Side) -> Picture:
        index = _index(self._question(number), side)
        return dict(enumerate(self.clips.order(number).result()))[index]

    def _question(self, number: int) -> Question:
        if (question := self.log.question(number)) is None:
            raise KeyError(number)
        return question


def _labels(question: Question) -> dict[Key, float | None]:
    """What each key that the question takes stands for."""
    if classes := (question.texts or {}).get("classes"):
        return {"skip": None, **{at: at for at in range(len(classes))}}
    left = _index(question, "left")
    return {"skip": None, "left": left, "right": 1 - left, "tie": 0.5}


def _index(question: Question, side: str) -> int:
    return int((side == "right") != question.swapped)
