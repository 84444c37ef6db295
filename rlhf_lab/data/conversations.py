"""Conversations: DailyDialog's, or a user's."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import public
from rlhf_lab.data.json_records import is_json, json_records
from rlhf_lab.data.splits import hold_out
from rlhf_lab.data.tables import Column, read_table
from rlhf_lab.data.text_files import read_text
from rlhf_lab.text.codec import normal_form

DAILY_DIALOG = "dailydialog"
LINES = Column(["turns", "messages", "dialog", "dialogue", "conversation", "utterances"], None)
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


def read_conversations(source: str) -> tuple[list[Conversation], list[Conversation]]:
    """For training and for validation. Each has at least two lines."""
    if source == DAILY_DIALOG:
        splits = daily_dialog()
        train, held = (
            [[text for text, _ in d] for d in splits[s]] for s in ("train", "validation")
        )
        return train, held
    found = ([line for line in lines if line] for lines in _read(public.locate(source)))
    if not (conversations := [lines for lines in found if len(lines) > 1]):
        raise LabError(f"{source} has no conversation of two lines or more.")
    return hold_out(conversations, "\n".join, source, tenths=1)


def _read(path: Path) -> list[Conversation]:
    if {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}:
        by_id: dict[str, Conversation] = {}
        for row in read_table(path, [CONVERSATION, TEXT]):
            by_id.setdefault(row.text(0), []).append(row.text(1))
        return list(by_id.values())
    text = read_text(path)
    if is_json(path, text):
        return [_lines(where, record) for where, record, _ in json_records(path, text)[1]]
    blocks = re.split(r"\n\s*\n", normal_form(text))
    return [[line.strip() for line in block.split("\n")] for block in blocks]


def _lines(where: str, record: Any) -> Conversation:
    turns = record.get(LINES.among(list(record))) if isinstance(record, dict) else record
    if not isinstance(turns, list):
        raise LabError(f"{where}: expected a list of lines, alone or under 'turns' or 'messages'.")
    spoken = [t for t in turns if not (isinstance(t, dict) and t.get("role") == "system")]
    lines = [t.get(TEXT.among(list(t))) if isinstance(t, dict) else t for t in spoken]
    if not all(isinstance(line, str) for line in lines):
        raise LabError(f"{where}: each line must be a text, or have one under 'text' or 'content'.")
    return [normal_form(str(line)).strip() for line in lines]
