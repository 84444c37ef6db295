"""A client for OpenAI-compatible endpoints."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rlhf_lab.core.errors import LabError, first_line

if TYPE_CHECKING:
    import httpx

PATHS = {"chat": "chat/completions", "completions": "completions"}
PASSING = {408, 409, 429, 500, 502, 503, 504}  # statuses that are worth another try
FIRST_WAIT, LONGEST_WAIT = 0.5, 300.0  # seconds


class Endpoint:
    """The key is read from the environment, goes to this address alone, and is in no message."""

    def __init__(
        self,
        url: str,
        model: str,
        api: str,
        key_variable: str,
        timeout: float,
        retries: int,
        concurrency: int,
    ) -> None:
        _check_address(url, key_variable)
        self.url = f"{url.rstrip('/').removesuffix('/' + PATHS[api])}/{PATHS[api]}"
        self.model, self.chat, self.key_variable = model, api == "chat", key_variable
        self.timeout, self.retries, self.concurrency = timeout, retries, concurrency

    def complete(self, prompts: Sequence[str], max_tokens: int) -> Iterator[str]:
        import httpx

        key = self._key()
        if not (key.isascii() and key.isprintable()):
            raise LabError(f"{self.key_variable} holds characters that no key has.")
        headers, over = {"Authorization": f"Bearer {key}"} if key else {}, threading.Event()
        with (
            httpx.Client(headers=headers, timeout=self.timeout) as client,
            ThreadPoolExecutor(self.concurrency) as pool,
        ):
            try:
                yield from pool.map(lambda text: self._ask(client, text, max_tokens, over), prompts)
            finally:
                over.set()  # after a failure or an interruption, no request waits to try again

    def _ask(
        self, client: "httpx.Client", text: str, max_tokens: int, over: threading.Event
    ) -> str:
        import httpx

        asked = {"messages": [{"role": "user", "content": text}]} if self.chat else {"prompt": text}
        body = {"model": self.model, "temperature": 0, "max_tokens": max_tokens, **asked}
        for attempt in range(self.retries + 1):
            wait = min(FIRST_WAIT * 2**attempt, 30)
            try:
                response = client.post(self.url, json=body)
            except httpx.HTTPError as error:
                problem = f"gave no answer ({type(error).__name__}: {first_line(error)})"
            else:
                if response.is_success:
                    return self._read(response)
                problem = f"answered {response.status_code} ({self._quote(response.text)})"
                if response.status_code in (401, 403):
                    raise LabError(f"{self.url} {problem}. Check the key in {self.key_variable}.")
                if response.status_code not in PASSING:
                    raise LabError(f"{self.url} {problem}. Check the answerer's url, api and name.")
                wait = max(wait, retry_after(response.headers.get("Retry-After", "")))
            if wait > LONGEST_WAIT:
                problem += f", and asks for a pause of {wait:.0f} s"
            if wait > LONGEST_WAIT or attempt == self.retries or over.wait(wait):
                break
        raise LabError(
            f"{self.url} {problem} on try {attempt + 1}. "
            "The answers so far are cached: resume the run when it is back."
        )

    def _read(self, response: "httpx.Response") -> str:
        with suppress(ValueError, LookupError, TypeError):
            choice = response.json()["choices"][0]
            text = (choice["message"]["content"] if self.chat else choice["text"]) or ""
            if isinstance(text, str):
                return text
        raise LabError(f"{self.url} sent no completion, but: {self._quote(response.text)}")

    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their errors."""
        hidden = text.replace(self._key(), "[key]") if self._key() else text
        return " ".join(hidden.split())[:200]


def retry_after(header: str) -> float:
    """In seconds. It may be given as those, or as a date."""
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0


def _check_address(url: str, key_variable: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.username or parts.password or parts.query:
            raise LabError(
                f"The answerer's url is saved with the run, so put its key in {key_variable}."
            )
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise LabError("The answerer's url must look like http://localhost:8000/v1.")
