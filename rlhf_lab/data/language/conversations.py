"""Conversations: DailyDialog's, or a user's."""

import json
import logging
import re
import unicodedata
import zipfile
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import public
from rlhf_lab.data.files.json_records import holds_json, json_table
from rlhf_lab.data.files.messages import role_of
from rlhf_lab.data.files.tables import Column, Reading, read_table
from rlhf_lab.data.files.text_files import TextStream, format_of
from rlhf_lab.data.language.splits import hold_out
from rlhf_lab.text.codec import normal_form

log = logging.getLogger(__name__)

DAILY_DIALOG = "dailydialog"
LINES = Column(
    ["turns", "messages", "dialog", "dialogue", "conversation", "conversations", "utterances"]
)
ROLE = Column(["role", "from"])
TEXT = Column(["text", "content", "utterance", "message", "value"], "text")
CONVERSATION = Column(["conversation", "conversation_id", "dialogue", "dialogue_id", "id"], "id")

Conversation = list[str]


def daily_dialog() -> dict[str, list[list[tuple[str, str]]]]:
    """By split, the dialogues; of each, the utterances with their acts."""
    with zipfile.ZipFile(public.fetch(f"{DAILY_DIALOG}/data.zip")) as archive:
        records = json.loads(archive.read("data/dialogues.json"))
    splits: dict[str, list[list[tuple[str, str]]]] = {}
    for record in records:
        turns = [
            (normal_form(turn["utterance"]), turn["dialogue_acts"]["binary"][0]["intent"])
            for turn in record["turns"]
        ]
        splits.setdefault(record["data_split"], []).append(turns)
    return splits


def read_conversations(
    source: str, encoding: str | None = None
) -> tuple[list[Conversation], list[Conversation]]:
    """For training and for validation. Each has at least two lines."""
    if source == DAILY_DIALOG:
        splits = daily_dialog()
        train, held = (
            [[text for text, _ in d] for d in splits[s]] for s in ("train", "validation")
        )
        return train, held
    found = [[line for line in lines if line] for lines in _read(public.locate(source), encoding)]
    if not (conversations := [lines for lines in found if len(lines) > 1]):
        raise LabError(f"{source} has no conversation of two lines or more.")
    log.info(
        f"Kept {len(conversations):,} of {len(found):,} conversations: those of two lines or more."
    )
    return hold_out(conversations, "\n".join, source, tenths=1)


def _read(path: Path, encoding: str | None) -> list[Conversation]:
    if format_of(path) in (".csv", ".tsv", ".xlsx"):
        by_id: dict[str, Conversation] = {}
        for row in read_table(path, [CONVERSATION, TEXT], encoding):
            if not row.text(0):
                raise LabError(f"{row.where} has no conversation id. Fill it in on every row.")
            by_id.setdefault(unicodedata.normalize("NFKC", row.text(0)), []).append(row.text(1))
        return list(by_id.values())
    file = TextStream.open(path, encoding)
    if holds_json(file):
        found = [_lines(record.where, record.fields) for record in json_table(file)]
    else:
        blocks = re.split(r"\n\s*\n", normal_form("".join(file.lines())).strip())
        found = [[line.strip() for line in block.split("\n")] for block in blocks]
    log.info(Reading(str(path), len(found), file.encoding))
    return found


def _lines(where: str, record: Any) -> Conversation:
    turns = LINES.value(record, record)
    if not isinstance(turns, list):
        raise LabError(f"{where}: expected a list of lines, alone or under 'turns' or 'messages'.")
    spoken = [turn for turn in turns if role_of(ROLE.value(turn)) != "system"]
    given = (TEXT.value(turn) if isinstance(turn, dict) else turn for turn in spoken)
    lines = [line for line in given if line is not None]
    if not all(isinstance(line, str) for line in lines):
        raise LabError(f"{where}: each line must be a text, or have one under 'text' or 'content'.")
    return [normal_form(line).strip() for line in lines]
