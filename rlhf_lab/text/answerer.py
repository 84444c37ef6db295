"""The frozen model that answers prompts: a local one, or one behind an endpoint."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from rlhf_lab.core.cache import Cache
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Natural, Positive
from rlhf_lab.text import hub
from rlhf_lab.text.endpoint import Endpoint
from rlhf_lab.text.local import LocalModel

ENDPOINT_SETTINGS = "api", "key_variable", "timeout", "retries", "concurrency"


class Answerer:
    """Answers greedily, and never the same prompt twice. A model is loaded only when needed."""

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

    @cached_property
    def local(self) -> LocalModel:
        return LocalModel(self.name, self.device)

    def __call__(self, prompts: Sequence[str], options: tuple[str, ...] = ()) -> list[str]:
        """The first line of each answer. A local model keeps to the `options`, if there are any."""

        def ask(new: list[str]) -> map:
            if self.endpoint:
                return map(_encode, self.endpoint.complete(new, self.max_new_tokens))
            if options:
                return map(_encode, self.local.choose(new, options))
            return map(_encode, self.local.complete(new, self.max_new_tokens))

        if options not in self.caches:
            model = (self.endpoint.url, self.name) if self.endpoint else hub.version(self.name)
            self.caches[options] = Cache("answers", (model, self.max_new_tokens, options))
        return [answer.decode() for answer in self.caches[options].get(prompts, ask, piece=128)]


def _encode(answer: str) -> bytes:
    return answer.strip().partition("\n")[0].strip().encode(errors="replace")
