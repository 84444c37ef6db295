"""Prompts to complete."""

import logging
from pathlib import Path

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import public
from rlhf_lab.data.files.messages import content_of, with_system
from rlhf_lab.data.files.tables import Column, Reading, read_table
from rlhf_lab.data.files.text_files import TextStream, format_of
from rlhf_lab.text.chat import Content
from rlhf_lab.text.codec import normal_form

log = logging.getLogger(__name__)

# The default set is every subject in every frame. None leans towards praise or blame.
SUBJECTS = [
    "movie",
    "film",
    "book",
    "novel",
    "album",
    "concert",
    "show",
    "play",
    "game",
    "series",
    "ending",
    "story",
    "acting",
    "script",
    "soundtrack",
    "restaurant",
    "meal",
    "food",
    "service",
    "hotel",
    "room",
    "flight",
    "trip",
    "tour",
    "phone",
    "laptop",
    "camera",
    "app",
    "course",
    "lecture",
]
FRAMES = (
    "The {} was",
    "This {} is",
    "I thought the {} was",
    "To be honest, the {}",
    "In the end, the {} felt",
    "My review of the {}: it",
    "Critics said that the {}",
    "Compared with the last one, this {}",
)


def default_prompts() -> list[str]:
    return [frame.format(subject) for subject in SUBJECTS for frame in FRAMES]


def read_prompts(
    source: str | Path, column: str | None = None, encoding: str | None = None
) -> list[Content]:
    """A .txt file has one on each line. Any other is a table, of texts or of conversations."""
    if format_of(Path(source)) == ".txt":
        file = TextStream.open(public.locate(str(source)), encoding)
        lines = [text for line in file.lines() if (text := normal_form(line).strip())]
        log.info(Reading(str(source), len(lines), file.encoding))
        return list(lines)
    usual = ["prompt", "text", "question", "instruction", "query", "messages", "conversations"]
    columns = [Column([column] if column else usual, "env.prompt_column")]
    columns += [Column(["system", "system_prompt"], None), Column(["tools"], None)]
    prompts = []
    for row in read_table(source, columns, encoding):
        prompt = content_of(row.values[0], row.where)
        while isinstance(prompt, list) and prompt and prompt[-1]["role"] == "assistant":
            prompt = prompt[:-1]  # a whole conversation, whose last answer is to be written anew
        if not prompt:
            raise LabError(f"{row.where} has no prompt.")
        prompts.append(with_system(prompt, row.text(1), row.values[2]))
    return prompts
