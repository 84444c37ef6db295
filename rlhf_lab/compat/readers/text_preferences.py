"""Preferences between responses to a prompt, from a table of any kind."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rlhf_lab.compat.readers.tables import Column, Layout, Row, read_sheet
from rlhf_lab.core.errors import LabError
from rlhf_lab.data import public
from rlhf_lab.data.files.tables import Reading
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences.texts import SPEC, TextPreferences, numbered
from rlhf_lab.data.preferences.votes import Votes
from rlhf_lab.text.codec import normal_form

KINDS = "response", "answer", "output", "completion", "conversation"
USUAL = {
    "prompt": ["prompt", "question", "instruction"],
    "chosen": ["chosen"],
    "rejected": ["rejected"],
    "response_a": [f"{kind}_a" for kind in KINDS],
    "response_b": [f"{kind}_b" for kind in KINDS],
    "winner": ["winner", "label", "preference", "preferred", "choice"],
    "annotator": ["annotator", "annotator_id", "worker", "worker_id", "rater", "labeler", "judge"],
}
# Where a layout has each of its columns. The prompts and the winners follow.
FIRST, SECOND, ANNOTATOR, VERSION, PROMPTS = range(5)

Messages = list[tuple[str, str]]  # role and content


class Reader:
    """Gives a run the very rows that it began with, even where today's reader finds more."""

    def __call__(self, source: str, mapping: Mapping) -> TextPreferences:
        sheet = read_sheet(public.locate(source), _layouts(mapping))
        winners = range(PROMPTS + len(_prompt_columns(mapping)), len(sheet.layout))
        texts, parts, sides = numbered(_texts(row, winners) for row in sheet.rows)
        columns = [key for at, key in enumerate(sheet.rows[0].keys) if key and at != VERSION]
        return TextPreferences(
            _votes(sheet.rows, winners, mapping),
            sides,
            bool(winners),
            SPEC,
            Reading(source, len(sides), used=columns),
            texts,
            parts,
            np.arange(len(sides)),
            lambda dropped, reversed: None,
        )


def _prompt_columns(mapping: Mapping) -> list[Column]:
    """In Alpaca's layout, `input` is what an instruction is about."""
    named = [Column([key], mapping.option("prompt")) for key in mapping.given("prompt")]
    return named or [Column(USUAL["prompt"], None), Column(["input"], None)]


def _layouts(mapping: Mapping) -> list[Layout]:
    def columns(name: str, needed: bool = True) -> list[Column]:
        given, option = mapping.given(name), mapping.option(name)
        if len(given) > 1 and name != "winner":
            raise LabError(f"{option} takes one column.")
        named = [Column([key], option) for key in given]
        return named or [Column(USUAL[name], option if needed else None)]

    rest = [*columns("annotator", False), Column(["format"], None), *_prompt_columns(mapping)]
    sided = [*columns("response_a"), *columns("response_b"), *rest, *columns("winner")]
    ranked = [*columns("chosen"), *columns("rejected"), *rest]
    asks_sided = any(map(mapping.given, ["response_a", "response_b", "winner", "a_wins", "b_wins"]))
    asks_ranked = any(map(mapping.given, ["chosen", "rejected"]))
    if asks_sided and asks_ranked:
        raise LabError("Name either chosen and rejected, or two responses and a winner.")
    return [sided] if asks_sided else [ranked] if asks_ranked else [sided, ranked]


def _votes(rows: list[Row], winners: Sequence[int], mapping: Mapping) -> Votes:
    if not winners:
        return Votes.of(range(len(rows)), [0.0] * len(rows), [row.text(ANNOTATOR) for row in rows])
    first_seen: dict[str, str] = {}
    cast = []
    for at, row in enumerate(rows):
        for column in winners:
            label = row.text(column)
            first_seen.setdefault(label, row.where)
            cast.append((at, label, row.keys[column] if len(winners) > 1 else row.text(ANNOTATOR)))
    meanings = mapping.meanings(first_seen)
    numbers, labels, names = zip(*cast, strict=True)
    return Votes.of(numbers, [meanings[label] for label in labels], names)


def _texts(row: Row, winners: range) -> tuple[str, str, str]:
    """The prompt and the two responses, wherever the row has the prompt."""
    for column in FIRST, SECOND:
        if row.values[column] is None:
            raise LabError(f"{row.where} has no {row.keys[column]}.")
    pieces = (_as_text(_content(row, column)) for column in range(PROMPTS, winners.start))
    prompt = "\n\n".join(filter(None, dict.fromkeys(pieces)))
    a, b = _content(row, FIRST), _content(row, SECOND)
    if isinstance(a, list) and isinstance(b, list):
        shared = 0
        while shared < min(len(a), len(b)) - 1 and a[shared] == b[shared]:
            shared += 1
        opening = _as_text(a[:shared])
        prompt = opening if prompt in opening else f"{prompt}\n\n{opening}".strip()
        return prompt, _as_text(a[shared:]), _as_text(b[shared:])
    a, b = _as_text(a), _as_text(b)
    if not (any(row.keys[PROMPTS : winners.start]) or winners):
        prompt = _shared_opening(a, b)
    elif not (_repeats(a, prompt) and _repeats(b, prompt)):
        return prompt, a, b
    return prompt, a[len(prompt) :].strip(), b[len(prompt) :].strip()


def _repeats(response: str, prompt: str) -> bool:
    """Whether it opens with the prompt, which "History" and "Hi!" do not with "Hi"."""
    rest = response.removeprefix(prompt)
    return rest != response and (rest[:1].isspace() or not prompt[-1].isalnum())


def _shared_opening(a: str, b: str) -> str:
    """Up to the assistant's last turn, if there is one, so that a prompt is always the same."""
    shared = os.path.commonprefix([a, b])  # noqa: RUF071
    before, turn, _ = shared.rpartition("\nAssistant:")
    return before + turn if turn else re.split(r"\s(?=\S*$)|^(?=\S*$)", shared)[0].strip()


def _content(row: Row, column: int) -> str | Messages:
    value = row.values[column]
    if isinstance(value, str) and value.startswith("[") and '"role"' in value:  # as CSV holds them
        with suppress(ValueError, RecursionError, LabError):
            return [_message(row, message) for message in json.loads(value)]
    if isinstance(value, list | dict):
        return [_message(row, one) for one in (value if isinstance(value, list) else [value])]
    return row.text(column)


def _message(row: Row, message: Any) -> tuple[str, str]:
    try:
        content = message["content"] or ""
        if not isinstance(content, str):
            content = "\n".join(part["text"] for part in content)
        return str(message["role"]), normal_form(content).strip()
    except (KeyError, TypeError) as error:
        raise LabError(
            f"{row.where}: expected text, or chat messages with a role and text as content."
        ) from error


def _as_text(content: str | Messages) -> str:
    if isinstance(content, str):
        return content
    if len(content) == 1:
        return content[0][1]
    return "\n\n".join(f"{role}: {text}" for role, text in content)
