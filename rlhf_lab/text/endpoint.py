"""A language model behind an OpenAI-compatible endpoint."""

import json
import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from rlhf_lab.core.errors import LabError, first_line

if TYPE_CHECKING:
    import openai

PATHS = {"chat": "/chat/completions", "completions": "/completions"}
GO_ON = "The answers so far are cached: run the command again when it is back."
OF_ONE_PROMPT = 400, 413, 422  # statuses with which a prompt may be refused, as for its content
# How OpenAI, vLLM and Gemini say that the prompt and the limit on new tokens do not both fit.
NO_ROOM = re.compile(r"(?i)context.(length|window|size)|too large|maximum number of tokens")
PAUSE = re.compile(r'"retryDelay":\s*"([\d.]+)s"')  # Gemini's, which the client does not read
LONGEST_PAUSE = 120  # seconds. A longer one is for a day's quota


class Completion(NamedTuple):
    text: str  # without any thinking
    cut_off: bool  # by the limit on tokens, or by a content filter
    top_logprobs: Sequence[dict[str, float]] = ()  # for each token, where the endpoint gave them
    refusal: str = ""  # why the endpoint would not take the prompt


class Endpoint:
    """Completes prompts at temperature 0. The `openai` client retries what may pass.

    The key is read from the environment, goes to this address alone, and is in no message.

    Example:
        >>> endpoint = Endpoint("http://localhost:8000/v1", "my-model")
        >>> list(endpoint.completions(["2 + 2 ="], max_tokens=8))

    Args:
        url: The API's base address.
        model: The model's name there.
        api: `chat` or `completions`.
        key_variable: The environment variable that holds the key, if one is needed.
        timeout: Seconds to wait for a request.
        retries: Further tries after a timeout, a rate limit or a server's error.
        concurrency: Requests at once.
        logprobs: Whether to ask a chat model for the likeliest tokens at each position.
        skip_refused: Whether a prompt that is refused gets a `refusal`, instead of ending the job.
    """

    def __init__(
        self,
        url: str,
        model: str,
        api: str = "chat",
        key_variable: str = "OPENAI_API_KEY",
        timeout: float = 60.0,
        retries: int = 5,
        concurrency: int = 4,
        logprobs: bool = False,
        skip_refused: bool = False,
    ) -> None:
        _check_address(url, key_variable)
        self.path = PATHS[api]
        self.base_url = url.rstrip("/").removesuffix(self.path)
        self.url = self.base_url + self.path
        self.model, self.chat, self.key_variable = model, api == "chat", key_variable
        self.timeout, self.retries, self.concurrency = timeout, retries, concurrency
        self.logprobs, self.skip_refused = logprobs, skip_refused
        self.crowding = math.inf  # the length of the shortest prompt that left too little room
        self.refused: set[str] = set()  # parameters that this model has turned down

    def completions(self, prompts: Sequence[str], max_tokens: int) -> Iterator[Completion | None]:
        """After a failure, yields what was paid for, with None for the rest, and then raises."""
        failures: list[LabError] = []

        def ask(prompt: str) -> Completion | None:
            try:
                return None if failures else self._ask(client, prompt, max_tokens)
            except LabError as error:
                failures.append(error)
                return None

        # Unlike an executor, this pool does not make Ctrl-C wait for a thread's retries.
        with self._client() as client, ThreadPool(self.concurrency) as pool:
            yield from pool.imap(ask, prompts)
        if failures:
            raise failures[0]

    def _client(self) -> "openai.OpenAI":
        import openai

        key = self._key()
        if not (key.isascii() and key.isprintable()):
            raise LabError(f"{self.key_variable} holds characters that no key has.")
        return openai.OpenAI(
            base_url=self.base_url,
            api_key=key or "none",  # given nothing, the client would send OPENAI_API_KEY
            timeout=self.timeout,
            max_retries=self.retries,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def _ask(
        self, client: "openai.OpenAI", prompt: str, max_tokens: int, pauses: int = 0
    ) -> Completion:
        import openai

        request = self._request(prompt, max_tokens)
        try:
            return self._read(client.post(self.path, body=request, cast_to=str))
        except openai.APIConnectionError as error:
            cause = self._quote(first_line(error.__cause__ or error))
            raise LabError(f"{self.url} gave no answer ({cause}). {GO_ON}") from None
        except openai.APIStatusError as error:
            status, body = error.status_code, error.response.text
        if self.chat and status in (403, *OF_ONE_PROMPT) and self._adapt(prompt, request, body):
            return self._ask(client, prompt, max_tokens, pauses)
        pause = PAUSE.search(body) if status == 429 and pauses < self.retries else None
        if pause and float(pause[1]) <= LONGEST_PAUSE:
            time.sleep(float(pause[1]))
            return self._ask(client, prompt, max_tokens, pauses + 1)
        advice = "Check the url, the api and the model's name."
        if status in (401, 403) or "API key" in body:  # Gemini answers a wrong one with 400
            advice = f"Check the key in {self.key_variable}."
        elif status in OF_ONE_PROMPT and self.skip_refused:
            return Completion("", True, refusal=f"{status} ({self._quote(body)})")
        elif "insufficient_quota" in body:
            advice = "The answers so far are cached: add credit, and run the command again."
        elif status in (408, 409, 429) or status >= 500:
            advice = GO_ON
        raise LabError(f"{self.url} answered {status} ({self._quote(body)}). {advice}")

    def _adapt(self, prompt: str, request: dict[str, Any], error: str) -> bool:
        """Whether the error shows how a request might pass, as the next ones then will."""
        if refused := _refused_parameters(error) & set(request):
            self.refused |= refused
            return True
        if NO_ROOM.search(error) and {"max_tokens", "max_completion_tokens"} & set(request):
            self.crowding = min(self.crowding, len(prompt))
            return True
        return False

    def _request(self, prompt: str, max_tokens: int) -> dict[str, Any]:
        """Reasoning models refuse `max_tokens`, and some other servers ignore its successor.

        With no limit, a server writes up to the end of its window.
        """
        request: dict[str, Any] = {"model": self.model}
        request |= (
            {"messages": [{"role": "user", "content": prompt}]} if self.chat else {"prompt": prompt}
        )
        limit = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        if len(prompt) < self.crowding:
            request[limit] = max_tokens
        if "temperature" not in self.refused:
            request["temperature"] = 0
        if self.logprobs and "logprobs" not in self.refused:
            request |= {"logprobs": True, "top_logprobs": 5}
        return request

    def _read(self, reply: str) -> Completion:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            fields = json.loads(reply)
            choice = fields["choices"][0] if fields.get("choices") or "usage" not in fields else {}
            reason = choice.get("finish_reason") or ""
            if not choice or reason.startswith("content_filter"):  # Gemini then sends no message
                return Completion("", True)
            text = (choice["message"].get("content") if self.chat else choice["text"]) or ""
            tokens = (choice.get("logprobs") or {}).get("content") or []
            return Completion(
                without_thinking(text),
                reason == "length",
                [{t["token"]: t["logprob"] for t in at.get("top_logprobs") or []} for at in tokens],
            )
        raise LabError(f"{self.url} sent no completion, but: {self._quote(reply)}")

    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their errors."""
        hidden = text.replace(self._key(), "[key]") if self._key() else text
        return " ".join(hidden.split())[:200]


def without_thinking(text: str) -> str:
    """Drops a `<think>` block. A chat template may have opened it, or it may never be closed."""
    return text.rpartition("</think>")[2].partition("<think>")[0].lstrip()


def _refused_parameters(error: str) -> set[str]:
    """Those that an error turns down, and that a request can do without."""
    named = {"logprobs"} if "logprobs" in error.lower() else set()  # each host has its own words
    if not re.search(r"(?i)unsupported|not support", error):
        return named
    named |= {"temperature"} if "temperature" in error else set()
    return named | ({"max_tokens"} if "max_completion_tokens" in error else set())


def _check_address(url: str, key_variable: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.username or parts.password or parts.query:
            raise LabError(
                f"The endpoint's url is saved with the results, so put its key in {key_variable}."
            )
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise LabError("The endpoint's url must look like http://localhost:8000/v1.")
