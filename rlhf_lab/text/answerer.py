"""The frozen model that answers prompts: a local one, or one behind an endpoint."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from rlhf_lab.core.cache import Cache
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Natural, Positive
from rlhf_lab.text import hub
from rlhf_lab.text.endpoint import Endpoint, without_thinking
from rlhf_lab.text.local import LocalModel

log = logging.getLogger(__name__)

ENDPOINT_SETTINGS = "api", "key_variable", "timeout", "retries", "concurrency"


class Answerer:
    """Answers prompts greedily, and caches the answers. A model is loaded only when needed.

    An endpoint's empty or cut-off answer is used as it came, with a warning, and is not cached.

    Example:
        >>> answerer = Answerer(Stream(0), "google/flan-t5-small")
        >>> answerer(["Is ice cold?"], options=("yes", "no"))

    Args:
        rng: Names the device for a local model.
        name: A Hugging Face name or folder; with `url`, the model's name there.
        max_new_tokens: The limit on an answer, with any thinking that comes before it.
        url: An OpenAI-compatible endpoint, or None for a local model.
        api: The endpoint's API.
        key_variable: The environment variable that holds its key, if it needs one.
        timeout: Seconds to wait for a request.
        retries: Further tries after a timeout, a rate limit or a server's error.
        concurrency: Requests at once.
    """

    def __init__(
        self,
        rng: Stream,
        name: str,
        max_new_tokens: Count = 32,
        url: str | None = None,
        api: Literal["chat", "completions"] = "chat",
        key_variable: str = "OPENAI_API_KEY",
        timeout: Positive = 60.0,
        retries: Natural = 5,
        concurrency: Count = 4,
    ) -> None:
        self.name, self.max_new_tokens, self.device = name, max_new_tokens, rng.device
        self.endpoint = None
        if url is not None:
            self.endpoint = Endpoint(url, name, api, key_variable, timeout, retries, concurrency)
        self.idle_settings = () if url else ENDPOINT_SETTINGS
        self.caches: dict[tuple[str, ...], Cache] = {}
        self.has_answered = False
        self.faults = 0  # empty or cut-off answers so far

    @cached_property
    def local(self) -> LocalModel:
        return LocalModel(self.name, self.device)

    def __call__(self, prompts: Sequence[str], options: tuple[str, ...] = ()) -> list[str]:
        """The first line of each answer. A local model keeps to the `options`, if there are any."""
        faulty: dict[str, str] = {}

        def ask(new: list[str]) -> Iterator[bytes | None]:
            if self.endpoint:
                return self._ask_endpoint(self.endpoint, new, faulty)
            if options:
                return map(_encode, self.local.choose(new, options))
            written = self.local.complete(new, self.max_new_tokens)
            return map(_encode, map(without_thinking, written))

        if options not in self.caches:
            model = (self.endpoint.url, self.name) if self.endpoint else hub.version(self.name)
            self.caches[options] = Cache("answers", (model, self.max_new_tokens, options))
        kept = self.caches[options].find(prompts, ask, piece=128)
        answers = [kept[text].decode() if text in kept else faulty[text] for text in prompts]
        self.has_answered |= any(answers)
        if faulty:
            self._report(len(faulty))
        return answers

    def _ask_endpoint(
        self, endpoint: Endpoint, prompts: list[str], faulty: dict[str, str]
    ) -> Iterator[bytes | None]:
        """Yields the answers that may be cached, and puts the others into `faulty`."""
        for prompt, reply in zip(
            prompts, endpoint.completions(prompts, self.max_new_tokens), strict=True
        ):
            if reply is None:
                yield None
            elif not reply.text or (reply.cut_off and "\n" not in reply.text):
                faulty[prompt] = _encode(reply.text).decode()
                yield None
            else:
                yield _encode(reply.text)

    def _report(self, count: int) -> None:
        """Warns the first time, and whenever the count gains a digit."""
        before, self.faults = self.faults, self.faults + count
        cure = (
            f"Raise env.answerer.max_new_tokens from {self.max_new_tokens}: "
            "a reasoning model's thinking counts towards it."
        )
        if not self.has_answered:
            raise LabError(f"Every answer from {self.name} was empty, and none is cached. {cure}")
        if not before or len(str(self.faults)) > len(str(before)):
            log.warning(
                f"Empty or cut-off answers from {self.name} so far: {self.faults:,}. "
                f"They are scored as they came, and not cached. {cure}"
            )


def _encode(answer: str) -> bytes:
    return answer.strip().partition("\n")[0].strip().encode(errors="replace")
