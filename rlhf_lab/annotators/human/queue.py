"""Shares the open questions out among the people who are labelling."""

import threading
import time
from typing import Any, Literal

from rlhf_lab.annotators.human.clips import Clips
from rlhf_lab.annotators.human.markup import turns
from rlhf_lab.data.answers import AnswerLog, Question
from rlhf_lab.data.control.thumbnails import Picture

HELD_SECONDS = 120  # after its page was last heard from, someone else may get a question
PRESENT_SECONDS = 10  # after which a silent page counts as closed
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
        self.held: dict[str, int] = {}  # each person's question
        self.heard: dict[str, float] = {}  # when each person's page last called
        self.answered = False  # since it was served
        self.lock = threading.Lock()

    def status(self, name: str | None = None) -> Screen:
        """With a name, it renews that person's hold on their question."""
        status: Screen = {"state": self.state, "done": self.log.counts("")[0]}
        if name is None:
            return status
        name = self.log.known_as(name)
        with self.lock:
            self.heard[name] = time.monotonic()
        return status | {"waiting": len(self.log.questions_for(name))}

    def finished(self) -> bool:
        """Whether a review may close.

        Second opinions and skipped questions keep it open until its first answer, so that it
        can be served again for them. After that they do so only for someone who is at the page.
        """
        if self.log.open_questions():
            return False
        if not self.answered:
            return not (self.log.second_opinions_wanted() or self.log.skipped())
        with self.lock:
            reading, present = map(self._heard_within, (HELD_SECONDS, PRESENT_SECONDS))
        return not any([*map(self.log.questions_for, reading), *map(self.log.skipped, present)])

    def screen(self, name: str, wanted: int | None = None) -> Screen:
        """The person's current question, or their next."""
        name = self.log.known_as(name)
        with self.lock:
            self.heard[name], waiting = time.monotonic(), self.log.questions_for(name)
            own = self.held.pop(name, None) if wanted is None else wanted
            taken = {self.held.get(other) for other in self._heard_within(HELD_SECONDS)}
            free = [number for number in waiting if number not in taken]
            number = own if wanted is not None or own in free else next(iter(free), None)
            if number is not None:
                self.held[name] = number
        done, mine = self.log.counts(name)
        screen: Screen = {
            "done": done,
            "mine": mine,
            "waiting": len(waiting),
            "skipped": len(self.log.skipped(name)),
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
        parts = {part: turns(shown[part]) for part in ("prompt", "left", "right") if part in shown}
        return screen | {"question": shown | {"number": number}, "turns": parts}

    def answer(self, name: str, number: int, key: Key) -> Screen:
        """The next screen. Its `saved` is the key that stands, which may be an earlier one."""
        labels = _labels(self._question(number))
        standing = self.log.answer(number, self.log.known_as(name), labels[key])
        self.answered = True
        saved = next(key for key, label in labels.items() if label == standing)
        return self.screen(name) | {"saved": saved}

    def undo(self, name: str) -> Screen:
        return self.screen(name, self.log.undo(self.log.known_as(name)))

    def unskip(self, name: str) -> Screen:
        self.log.unskip(self.log.known_as(name))
        return self.screen(name)

    def clip(self, number: int, side: Side) -> Picture:
        index = _index(self._question(number), side)
        return dict(enumerate(self.clips.order(number).result()))[index]

    def _heard_within(self, seconds: float) -> list[str]:
        return [name for name, then in self.heard.items() if time.monotonic() < then + seconds]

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
