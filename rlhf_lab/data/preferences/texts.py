"""The prompts and responses of text preferences, each kept once, and cut to size."""

from array import array
from collections.abc import Iterable, Sequence
from typing import overload

import numpy as np

from rlhf_lab.core.spec import TextSpec
from rlhf_lab.text.chat import (
    Content,
    as_bytes,
    as_text,
    from_bytes,
    latest_messages,
    latest_turns,
)

BYTES_A_TOKEN = 8  # how much of a text is kept, for each token that the encoder reads
SPEC = TextSpec(
    (1,),
    choices=3,
    episode_steps=1,
    segment_steps=1,
    task="preferences",
    words=("a", "b", "tie"),
    rewarded=False,
)


class Texts(Sequence[str]):
    """Texts and conversations, kept as bytes to save memory. An item is a plain transcript."""

    def __init__(self, stored: list[bytes]) -> None:
        self.stored = stored

    def __len__(self) -> int:
        return len(self.stored)

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: int | slice) -> str | list[str]:
        if isinstance(at, slice):
            return [self[one] for one in range(len(self))[at]]
        return as_text(self.content(at))

    def content(self, at: int) -> Content:
        return from_bytes(self.stored[at])


def numbered(rows: Iterable[Sequence[Content]]) -> tuple[Texts, np.ndarray, np.ndarray]:
    """The `texts`, `parts` and `sides` of prompts with two responses, in order of appearance."""
    number: dict[bytes, int] = {}
    places = array("q")
    for row in rows:
        places.extend(number.setdefault(as_bytes(one), len(number)) for one in row)
    each = np.frombuffer(places, np.int64).reshape(-1, 3)[:, [0, 1, 0, 2]].reshape(-1, 2)
    _, first, same = np.unique(each @ [len(number), 1], return_index=True, return_inverse=True)
    return Texts(list(number)), each[np.sort(first)], first.argsort().argsort()[same].reshape(-1, 2)


def cut(content: Content, max_tokens: int) -> Content:
    """A text, or each message, to a length that surely holds so many tokens."""
    if isinstance(content, list):
        return [one | {"content": cut(one["content"], max_tokens)} for one in content]
    return content.encode(errors="replace")[: BYTES_A_TOKEN * max_tokens].decode(errors="ignore")


def cut_prompt(prompt: Content, max_tokens: int) -> Content:
    """The same, but a conversation loses its oldest turns first."""

    def fits(rest: Content) -> bool:
        return len(as_text(rest).encode(errors="replace")) <= BYTES_A_TOKEN * max_tokens

    kept = latest_turns(prompt, fits) if isinstance(prompt, str) else latest_messages(prompt, fits)
    return cut(kept, max_tokens)
