"""Preferences between responses to a prompt, from a table of any kind."""

from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

import numpy as np
import torch

from rlhf_lab.core.records import ELSEWHERE, Segments
from rlhf_lab.core.spec import Spec, TextSpec
from rlhf_lab.data.files.records import json_lines
from rlhf_lab.data.files.tables import Reading
from rlhf_lab.data.preferences.base import Export, Preferences
from rlhf_lab.data.preferences.label_export import FORMAT
from rlhf_lab.data.preferences.votes import WINNERS
from rlhf_lab.text.chat import (
    Content,
    as_bytes,
    as_messages,
    as_text,
    from_bytes,
    latest_messages,
    latest_turns,
    without_tools,
)
from rlhf_lab.text.codec import pack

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


@dataclass(frozen=True, eq=False, repr=False)
class TextPreferences(Preferences):
    texts: Texts  # each distinct prompt and response, once
    parts: np.ndarray  # [sides, 2]: the prompt and the response of each side, as places in `texts`
    lines: np.ndarray  # [rows]: where each starts in its file, as an editor counts
    in_kind: Callable[[Collection[int], Collection[int]], Export | None]

    @property
    def columns(self) -> list[str]:
        """Those that were read."""
        return self.reading.used

    def row(self, at: int) -> tuple[str, str, str]:
        """The prompt and the two responses, as plain text."""
        prompt, a, b = map(as_text, self.contents(at))
        return prompt, a, b

    def contents(self, at: int) -> tuple[Content, Content, Content]:
        """The same, with conversations as lists of messages."""
        (prompt, a), (_, b) = self.parts[self.sides[at]]
        return self.texts.content(prompt), self.texts.content(a), self.texts.content(b)

    def conversation(self, at: int) -> dict[str, Any]:
        """A row as a chat template takes it: `prompt`, `response_a`, `response_b` and `tools`."""
        prompt, a, b = self.contents(at)
        messages, tools = without_tools(as_messages(prompt, "user"))
        a, b = as_messages(a, "assistant"), as_messages(b, "assistant")
        return {"prompt": messages, "response_a": a, "response_b": b, "tools": tools}

    def segments(
        self, rows: np.ndarray, spec: Spec | None = None, max_tokens: int = 256
    ) -> Segments:
        """Each side is one step: the prompt is its observation, and the response its action."""
        prompts, responses = self.parts[self.sides[rows]].reshape(-1, 2).T
        obs = pack([cut_prompt(self.texts.content(at), max_tokens) for at in prompts])
        action = pack([cut(self.texts.content(at), max_tokens) for at in responses])
        steps = (torch.from_numpy(x).view(len(rows), 2, 1, -1) for x in (obs, action))
        ids = torch.full((len(rows), 2), ELSEWHERE)
        return Segments(*steps, ids[..., None] == ELSEWHERE, ids)  # type: ignore[call-arg]

    def export(self, dropped: Collection[int] = (), reversed: Collection[int] = ()) -> Export:
        """Where that cannot be done in the source's own layout, it has a line for each vote."""
        dropped, reversed = set(dropped), set(reversed)

        def line(vote: int) -> dict[str, Any]:
            label = float(self.votes.label[vote])
            label = 1 - label if vote in reversed else label
            contents = self.contents(self.votes.row[vote])
            return dict(zip(["prompt", "response_a", "response_b"], contents, strict=True)) | {
                "winner": None if np.isnan(label) else WINNERS.get(label, label),
                "annotator": self.votes.names[self.votes.annotator[vote]],
                "checked": bool(self.votes.checked[vote]),
                "format": FORMAT,
            }

        kept = (vote for vote, row in enumerate(self.votes.row.tolist()) if row not in dropped)
        return self.in_kind(dropped, reversed) or Export(".jsonl", json_lines(map(line, kept)))

    def _followed_by(self, other: Self) -> Any:
        texts, parts, sides = numbered(
            one.contents(at) for one in (self, other) for at in range(len(one))
        )
        used = list(dict.fromkeys(self.columns + other.columns))
        return TextPreferences(
            self.votes.followed_by(other.votes),
            sides,
            self.sided and other.sided,
            SPEC,
            Reading("The data", self.reading.rows + other.reading.rows, used=used),
            texts,
            parts,
            np.concatenate([self.lines, other.lines]),
            lambda dropped, reversed: None,
        )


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
