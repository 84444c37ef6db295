"""Choosing the solved examples that a frozen model sees before a question."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Generic, Literal, TypeVar

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Actor
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.data.language import tabmwp
from rlhf_lab.data.language.conversations import DAILY_DIALOG
from rlhf_lab.data.language.questions import Question, dialogue_acts, read_questions, train_and_test
from rlhf_lab.envs.text import OneStepEnv, digest, sample
from rlhf_lab.text.answerer import Answerer
from rlhf_lab.text.codec import pack

Q = TypeVar("Q", bound=Question)
MOST_OPTIONS = 20


class ExampleEnv(OneStepEnv, Generic[Q]):
    """The reward is 1 for a right answer and -1 for a wrong one."""

    task = "examples"
    score_name = "accuracy"
    options: tuple[str, ...] = ()  # all the answers there are, where those are few

    def __init__(
        self,
        rng: Stream,
        answerer: Answerer,
        data: tuple[list[Q], list[Q]],
        candidates: int,
        shots: int,
        questions: int | None,
        group: int,
    ) -> None:
        train, self.test = data
        if not shots < candidates < len(train):
            raise LabError(
                f"env.candidates={candidates} must be above env.shots={shots}, and below the "
                f"{len(train)} questions that there are for training."
            )
        drawn = sample(train, None, rng.child("draw", CPU))
        drawn = _answers_in_turn(drawn) if self.options else drawn
        examples, self.train = drawn[:candidates], drawn[candidates:][:questions]
        self.answerer = answerer
        super().__init__(rng, [question.text for question in self.train])
        self.spec: TextSpec = TextSpec(
            self.texts.shape[1:],
            candidates,
            episode_steps=1,
            segment_steps=1,
            task=self.task,
            words=tuple(map(self.solved, examples)),
            cues=tuple(question.text for question in examples),
            factors=shots,
            group=group,
            data_sha256=digest(self.train, self.test),
        )

    def unsolved(self, question: Q) -> str:
        return question.text

    @abstractmethod
    def solved(self, question: Q) -> str: ...

    @abstractmethod
    def is_right(self, question: Q, answer: str) -> bool: ...

    def prompt(self, question: Q, picks: Sequence[int]) -> str:
        """The first pick comes last, next to the question."""
        examples = [self.spec.words[at] for at in reversed(picks) if at >= 0]
        return "\n\n".join([*examples, self.unsolved(question)])

    def judge(self, rows: list[int], action: np.ndarray) -> np.ndarray:
        results = self._ask([self.train[row] for row in rows], action)
        return np.array([2.0 * right - 1 for *_, right in results])

    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        questions = sample(self.test, episodes, Stream(seed))
        results = self._ask(questions, act(pack([question.text for question in questions])))
        self.samples = [
            {"prompt": prompt, "answer": answer, "expected": question.answer, "right": int(right)}
            for question, (prompt, answer, right) in zip(questions, results, strict=True)
        ]
        return {"eval/score": float(np.mean([right for *_, right in results]))}

    def _ask(self, questions: list[Q], action: np.ndarray) -> list[tuple[str, str, bool]]:
        prompts = list(map(self.prompt, questions, action.tolist()))
        answers = self.answerer(prompts, self.options)
        return list(zip(prompts, answers, map(self.is_right, questions, answers), strict=True))


class Prompting(ExampleEnv[Question]):
    """Picks the solved examples that help a frozen model with a question, as in PromptPG (Lu et
    al., 2023).
    """

    def __init__(
        self,
        rng: Stream,
        answerer: Answerer,
        path: str = DAILY_DIALOG,
        test_path: str | None = None,
        question_column: str | None = None,
        answer_column: str | None = None,
        template: str = "Text: {}\nType:",
        answers: Literal["auto", "choice", "free"] = "auto",
        candidates: Count = 20,
        shots: Count = 2,
        questions: Count | None = None,
        group: Count = 2,
        encoding: str | None = None,
    ) -> None:
        if template.count("{}") != 1:
            raise LabError("env.template must have {} once, where the question goes.")
        if path == DAILY_DIALOG and test_path:
            raise LabError("env.test_path goes with an env.path of your own.")
        read = partial(
            read_questions,
            question_column=question_column,
            answer_column=answer_column,
            encoding=encoding,
        )
        data = dialogue_acts() if path == DAILY_DIALOG else train_and_test(read, path, test_path)
        seen = sorted({question.answer for question in data[0]})
        few = len(seen) <= min(MOST_OPTIONS, len(data[0]) / 2)
        if answers == "choice" or (answers == "auto" and few):
            self.options = tuple(seen)
        self.template = template
        super().__init__(rng, answerer, data, candidates, shots, questions, group)

    def unsolved(self, question: Question) -> str:
        return self.template.replace("{}", question.text)

    def solved(self, question: Question) -> str:
        return f"{self.unsolved(question)} {question.answer}"

    def is_right(self, question: Question, answer: str) -> bool:
        if answer in self.options and question.answer in self.options:
            return answer == question.answer
        return tabmwp.normalise(answer) == tabmwp.normalise(question.answer)


class TabMWP(ExampleEnv[tabmwp.Problem]):
    """Picks examples for TabMWP's problems about tables, as in PromptPG (Lu et al., 2023)."""

    def __init__(
        self,
        rng: Stream,
        answerer: Answerer,
        path: str,
        test_path: str | None = None,
        solutions: bool = False,
        candidates: Count = 20,
        shots: Count = 2,
        questions: Count | None = 160,
        group: Count = 2,
    ) -> None:
        self.solutions = solutions
        data = train_and_test(tabmwp.read_problems, path, test_path)
        super().__init__(rng, answerer, data, candidates, shots, questions, group)

    def solved(self, question: tabmwp.Problem) -> str:
        return tabmwp.solved(question, self.solutions)

    def is_right(self, question: tabmwp.Problem, answer: str) -> bool:
        return tabmwp.is_right(question, answer)


def _answers_in_turn(questions: list[Q]) -> list[Q]:
    """Spreads each answer evenly over the list, so that its start has them in proportion."""
    totals, seen = Counter(question.answer for question in questions), Counter[str]()

    def place(question: Q) -> float:
        seen[question.answer] += 1
        return (seen[question.answer] - 1) / totals[question.answer]

    return sorted(questions, key=place)
