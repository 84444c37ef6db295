"""Text on one side, the learner's arrays on the other.

An observation is its UTF-8 bytes. So the replay, the labels and the checkpoints know nothing of
text, and each network brings its own tokenizer.
"""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.spec import Spec, TextSpec
from rlhf_lab.text import words
from rlhf_lab.text.chat import Content, as_bytes, as_text, from_bytes, is_conversation
from rlhf_lab.text.hub import load_tokenizer

PAD = b"\xff"  # never occurs in UTF-8
SEPARATOR = "\x1f"  # between the words of a sentence to tag, or the lines of a conversation


def pack(texts: Sequence[Content], width: int | None = None) -> np.ndarray:
    """[N, width] bytes; by default as wide as the longest text or conversation."""
    encoded = [as_bytes(text, "replace") for text in texts]
    width = width or max([1, *map(len, encoded)])
    joined = bytearray().join(text[:width].ljust(width, PAD) for text in encoded)
    return np.frombuffer(joined, np.uint8).reshape(len(texts), width)


def unpack(obs: Tensor | np.ndarray) -> list[str]:
    """Any leading dimensions are flattened, and a conversation becomes its transcript."""
    return [as_text(content) for content in unpack_contents(obs)]


def unpack_contents(obs: Tensor | np.ndarray) -> list[Content]:
    """The same, but a conversation stays a list of messages."""
    array = obs.cpu().numpy() if isinstance(obs, Tensor) else obs
    rows = array.reshape(-1, array.shape[-1])
    return [from_bytes(row.tobytes().rstrip(PAD), "ignore") for row in rows]


def side_by_side(parts: list[Any]) -> Content:
    """A prompt and its responses as one observation. With messages among them, it stays a list."""
    return SEPARATOR.join(parts) if all(isinstance(part, str) for part in parts) else parts


def normal_form(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace(SEPARATOR, " ").replace("\xa0", " ")


def transcript(lines: Sequence[str]) -> str:
    """A conversation for reading. The user speaks first."""
    return "\n".join(f"{('user', 'bot')[at % 2]}: {line}" for at, line in enumerate(lines))


class TextCodec:
    """As `Codec` is for control tasks."""

    def __init__(self, spec: Spec) -> None:
        assert isinstance(spec, TextSpec)
        self.spec = spec
        self._text = lru_cache(2**14)(self._decode)  # labelled actions are read in every pass

    def observations(self, raw: Sequence[Any]) -> np.ndarray:
        """Each is a text, or a list: of words, lines or messages, or a prompt and responses."""
        if isinstance(raw, str):
            raise LabError("Give a list of texts, not one text.")
        return pack([self._observation(one) for one in raw])

    def texts(self, actions: Tensor | np.ndarray) -> list[str]:
        if self.spec.task == "preferences":  # its responses were written by others, and are bytes
            return unpack(actions)
        rows = actions.reshape(-1, self.spec.latent + self.spec.factors)[:, self.spec.latent :]
        return [self._text(tuple(row)) for row in rows.tolist()]

    def response(self, raw: Any) -> Content:
        """A text, words or messages, as this task's reward takes them."""
        if self.spec.task == "preferences" and is_conversation(raw):
            return self._observation(raw)
        return normal_form(raw if isinstance(raw, str) else self.join(raw))

    def join(self, pieces: Sequence[Any]) -> str:
        if is_conversation(pieces):
            return as_text(list(pieces))
        if self.spec.task == "dialogue":
            return words.join(pieces)
        return ("\n\n" if self.spec.task == "examples" else " ").join(pieces).strip()

    def raw_actions(self, actions: np.ndarray) -> list[str] | list[list[str]]:
        """A class or a reply is a text; tags and examples are lists of them."""
        if self.spec.task in ("tags", "examples"):
            return [[self.spec.words[at] for at in row if at >= 0] for row in actions.tolist()]
        if self.spec.task == "preferences":
            return [self.spec.words[at] for at in actions[:, 0].tolist()]
        return self.texts(actions)

    def _decode(self, row: tuple[float, ...]) -> str:
        chosen = [int(choice) for choice in row if choice >= 0]
        if self.spec.tokenizer:
            return load_tokenizer(self.spec.tokenizer).decode(chosen, skip_special_tokens=True)
        return self.join([self.spec.words[at] for at in chosen])

    def _observation(self, raw: Any) -> Content:
        if self.spec.task in ("preferences", "completion") and is_conversation(raw):
            return [one | {"content": normal_form(one.get("content") or "")} for one in raw]
        if self.spec.task == "preferences" and isinstance(raw, list | tuple):
            return side_by_side([self._observation(part) for part in raw])
        in_pieces = self.spec.task in ("tags", "dialogue")
        if isinstance(raw, str):
            pieces = raw.split() if self.spec.task == "tags" else [raw]
        elif in_pieces and isinstance(raw, Sequence) and all(isinstance(p, str) for p in raw):
            pieces = list(raw)
        else:
            raise LabError(f"This run takes text, not {type(raw).__name__}.")
        return SEPARATOR.join(map(normal_form, pieces))
