"""Prompts to complete."""

from pathlib import Path

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.tables import Column, read_table
from rlhf_lab.data.text_files import read_text
from rlhf_lab.text.codec import normal_form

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


def read_prompts(path: Path, column: str | None = None) -> list[str]:
    """A .txt file has one on each line. Any other is a table."""
    if ".txt" in map(str.lower, path.suffixes):
        lines = (normal_form(line).strip() for line in read_text(path).split("\n"))
        return [line for line in lines if line]
    names = [column] if column else ["prompt", "text", "question", "instruction"]
    prompts = []
    for row in read_table(path, [Column(names, "env.prompt_column")]):
        if not row.text(0):
            raise LabError(f"{row.where} has no prompt.")
        prompts.append(row.text(0))
    return prompts
