"""What people see of two segments."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from rlhf_lab.core.capabilities import Replayable
from rlhf_lab.core.errors import LabError
from rlhf_lab.data.answers import AnswerLog, Question
from rlhf_lab.data.control.thumbnails import Picture, thumbnails
from rlhf_lab.data.control.video import gif, shrunk, with_ending

log = logging.getLogger(__name__)

SIZE = 400  # pixels, at most
SHORTEST_SECONDS, REST_SECONDS = 1.0, 0.4


class Clips:
    """Films on a thread of its own: training must not wait, and a renderer keeps to one.

    Without an environment, or where it cannot film, the segments' own numbers are drawn.
    """

    def __init__(self, env: Replayable | None, answers: AnswerLog) -> None:
        self.env, self.answers = env, answers
        self.worker = ThreadPoolExecutor(1, "clips")
        self.order = lru_cache(64)(self._order)

    def close(self) -> None:
        self.worker.shutdown(cancel_futures=True)

    def _order(self, number: int) -> Future[list[Picture]]:
        return self.worker.submit(self._make, number)

    def _make(self, number: int) -> list[Picture]:
        question = self.answers.question(number)
        if question is None or question.texts:
            return []
        if self.env is not None and all(question.scenes):
            try:
                return [_film(self.env, question, side) for side in range(2)]
            except LabError as error:
                self.env = None
                log.warning(f"The page shows traces of the observations, not clips. {error}")
        return thumbnails(question.segments.trimmed())


def _film(env: Replayable, question: Question, side: int) -> Picture:
    scene, pair = question.scenes[side], question.segments.trimmed()
    frames = [shrunk(frame, SIZE) for frame in env.film_scene(scene, pair.obs[side, 0].numpy())]
    rate = min(env.frames_per_second, pair.mask.shape[1] / SHORTEST_SECONDS)
    if pair.terminated is not None and pair.terminated[side]:
        frames = with_ending(frames, rate)
    return Picture(gif(frames, rate, REST_SECONDS), "image/gif")
