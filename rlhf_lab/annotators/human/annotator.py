"""Puts questions to people, and hands their answers to the learner."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import torch
from annotated_types import Ge, Le

from rlhf_lab.annotators.human.clips import Clips
from rlhf_lab.annotators.human.queue import QueryQueue
from rlhf_lab.core.capabilities import Replayable
from rlhf_lab.core.files import ANSWERS, LOG, keep_private
from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.parts import Annotator, Env, Needs
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.data.answers import AnswerLog, Question, as_labels
from rlhf_lab.data.control.video import no_display
from rlhf_lab.data.preferences.label_export import pair_texts
from rlhf_lab.noise.base import Noise, prefer_higher
from rlhf_lab.text.codec import TextCodec

log = logging.getLogger(__name__)

INSTRUCTIONS = {  # where the user gives none: by the environment's id, or else by kind of task
    "Pendulum-v1": "Pick the pendulum that is nearer to standing upright and still.",
    "CartPole-v1": "Pick the pole that stays up longer, and nearer to upright.",
    "HalfCheetah-v5": "Pick the cheetah that runs faster to the right.",
    "Reacher-v5": "Pick the arm whose tip stays nearer to the target, with less effort.",
    "control": "Pick the side on which the agent does its task better.",
    "completion": "Pick the text that you would rather get in reply to the prompt.",
    "dialogue": "Pick the conversation in which the bot is the better partner.",
    "examples": "Pick the examples that would help more in answering the question.",
}


class HumanAnnotator(Annotator):
    """People compare pairs in a browser while training goes on (Christiano et al., 2017).

    The answer log is the record. A checkpoint holds only how far into it the learner has got.

    Example:
        $ rlhf-lab train annotator=human "annotator.instruction='Upright and still is better.'"

    Args:
        env: Films the segments.
        ground_truth: Scores the answers, where the task has a true reward.
        noise_model: Corrupts the answers, for experiments.
        rng: Picks the side on which each segment is shown.
        host: The address to listen on.
        port: None keeps a resumed run's, or else takes 8642 if it is free, or else any.
        wait: Whether training waits for the first label only, or for all of each round's.
        instruction: Tells people what "better" means. None gives a default for the task.
        repeats: Whether to ask about a pair again, or about one whose sides look the same.
        batch: The fewest pairs to ask at a time. Smaller rounds are joined.
    """

    needs: ClassVar[Needs] = {"episodes": "Its labels come from files: use annotator=file."}
    saved = ("rng", "noise_model", "asked", "collected", "names")

    def __init__(
        self,
        env: Env,
        ground_truth: GroundTruth,
        noise_model: Noise,
        rng: Stream,
        host: str = "127.0.0.1",
        port: Annotated[int, Ge(0), Le(65535)] | None = None,
        wait: Literal["first", "all"] = "first",
        instruction: str | None = None,
        repeats: bool = False,
        batch: Count = 20,
    ) -> None:
        noise_model.check_uninformed()
        self.camera = env if isinstance(env, Replayable) else None
        if self.camera:
            self.camera.keep_scenes()
        self.env, self.ground_truth, self.noise_model, self.rng = (
            env,
            ground_truth,
            noise_model,
            rng,
        )
        self.host, self.port, self.wait, self.repeats = host, port, wait, repeats
        self.instruction, self.batch = instruction, batch
        self.seen: set[frozenset[bytes]] = set()  # the sides of each question in the log
        self.codec = TextCodec(env.spec) if env.spec.text else None
        self.asked = 0
        self.collected: list[int] = []  # the answers' ids
        self.names: list[str] = []
        self.opened = ExitStack()

    def open(self, folder: Path) -> None:
        from rlhf_lab.annotators.human.server import serve

        keep_private(folder / LOG)  # it gets the address, with its token
        self.log = self.opened.enter_context(closing(AnswerLog(folder / ANSWERS, upgrade=True)))
        self.seen = {question.sides() for question in self.log.questions()}
        self.opened.enter_context(no_display())
        clips = self.opened.enter_context(closing(Clips(self.camera, self.log)))
        general = INSTRUCTIONS.get(self.env.spec.task, "Pick the better of the two.")
        general = INSTRUCTIONS.get(getattr(self.env, "id", ""), general)
        self.queue = QueryQueue(self.log, clips, self.budget or 0, self.instruction or general)
        self.url = self.opened.enter_context(serve(self.queue, self.host, self.port))
        self.opened.callback(self._mention_open_questions)
        log.info(f"Label at {self.url}")
        if not self.instruction:
            log.info(f'The page says "{general}" Set annotator.instruction to change that.')

    def worth_asking(self, items: Segments) -> Segments:
        if self.repeats:
            return items
        new: dict[frozenset[bytes], int] = {}
        for at in range(len(items)):
            sides = Question(at, False, None, self._texts(items[at]), items[at]).sides()
            if len(sides) == 2 and sides not in self.seen:
                new.setdefault(sides, at)
        return items[list(new.values())]

    def ask(self, items: Segments) -> None:
        """Each pair is shuffled and then stored as it is shown, so exports show position bias."""
        truths = prefer_higher(self.ground_truth.segment_rewards(items).sum(-1))[:, 0, 1].tolist()
        swaps, questions = (self.rng.uniform(len(items)) < 0.5).tolist(), []
        for at, (swap, truth) in enumerate(zip(swaps, truths, strict=True)):
            pair, truth = (items[at][[1, 0]], 1 - truth) if swap else (items[at], truth)
            spans = zip(pair.id.tolist(), pair.mask.sum(-1).tolist(), strict=True)
            scenes = [self.camera.scene(*span) if self.camera else {} for span in spans]
            known = truth if self.env.spec.rewarded else None
            questions.append(
                Question(self.asked + at, False, known, self._texts(pair), pair, scenes)
            )
        self.log.add(questions)
        self.seen.update(question.sides() for question in questions)
        self.asked += len(items)

    def collect(self) -> Labels | None:
        if not (answers := self.log.labelled(after=max(self.collected[-1:], default=0))):
            return None
        self.collected = [*self.collected, *(answer.id for answer in answers)]
        self.names = list(dict.fromkeys([*self.names, *(answer.annotator for answer in answers)]))
        questions = self.log.questions_of(answers)
        labels = as_labels(questions, answers, [self.names.index(a.annotator) for a in answers])
        labels = self.noise_model.corrupt(labels.to(self.rng.device))
        if self.env.spec.rewarded:
            truth = torch.tensor(
                [[question.truth] for question in questions], device=self.rng.device
            )
            self.ground_truth.record_labels((labels.target[..., 1] - truth).abs() == 1)
        return labels

    def withdrawn(self) -> list[int]:
        undone = self.log.undone()
        return (
            [at for at, answer in enumerate(self.collected) if answer in undone] if undone else []
        )

    def awaited(self) -> str | None:
        has_labels = len(self.collected) > len(self.withdrawn())
        if self.wait == "first" and (has_labels or self.log.labelled()):
            return None
        waiting = len(self.log.open_questions())
        return f"Waiting for labels. {waiting:,} open at {self.url}" if waiting else None

    def finish(self) -> None:
        self.queue.state = "finished"

    def close(self) -> None:
        self.opened.close()

    def _texts(self, pair: Segments) -> dict[str, str] | None:
        return pair_texts(pair, self.codec) if self.codec else None

    def _mention_open_questions(self) -> None:
        if waiting := len(self.log.open_questions()):
            log.info(
                f"Questions left open: {waiting:,}. They come back when the run is resumed "
                "(with more steps, once it has finished)."
            )
