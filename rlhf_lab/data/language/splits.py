"""The files of a task with clean and noisy labels."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TypeVar

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import public
from rlhf_lab.data.files.sources import FORMATS
from rlhf_lab.data.language.labelled import Item, check_paired

log = logging.getLogger(__name__)

FILES = "train_clean", "train_clean_noisy_labels", "train_noisy", "dev", "test"
SUFFIXES = {*FORMATS, ".conll", ".txt", ".bio", ".iob"}

T = TypeVar("T")


@dataclass(frozen=True)
class Splits:
    train: list[Item]
    paired: list[Item]  # the same items with noisy labels, or none
    pool: list[Item]  # other items with noisy labels, or none
    dev: list[Item]
    test: list[Item]


def read_splits(source: str, read: Callable[[Path], list[Item]]) -> Splits:
    """`source` is a folder with some of `FILES`, one file, or the name of a public data set."""
    paths = _paths(source)
    train, paired, pool, dev, test = (read(paths[f]) if f in paths else [] for f in FILES)
    if paired:
        check_paired(train, paired)
    splits = Splits(train, paired, pool, dev, test)
    splits = splits if test else _split_off(splits)
    if not (splits.train and splits.test):
        raise LabError(f"{paths[FILES[0]]} has too few items to hold some out for testing.")
    return splits


def _paths(source: str) -> dict[str, Path]:
    path = Path(source).expanduser()
    if path.is_file():
        return {FILES[0]: path}
    if public.is_public(f"{source}/{FILES[0]}.tsv") and not path.exists():
        return {name: public.fetch(f"{source}/{name}.tsv") for name in FILES}
    if not path.is_dir():
        raise LabError(f"env.path={source} does not exist.")
    paths: dict[str, Path] = {}
    for file in sorted(path.iterdir(), key=lambda file: (file.suffix.lower() == ".xlsx", file)):
        plain = Path(file.name.lower().removesuffix(".gz"))
        name = FILES[0] if plain.stem == "train" else plain.stem
        if name in FILES and plain.suffix not in SUFFIXES:
            log.warning(f"{file} is not read: it ends in none of {', '.join(sorted(SUFFIXES))}.")
        elif name in paths and plain.suffix == ".xlsx":  # a workbook beside its own export
            log.warning(f"{file} is not read, since there is {paths[name].name}.")
        elif name in FILES:
            if name in paths:
                raise LabError(f"{paths[name]} and {file} are both the {name} file. Keep one.")
            paths[name] = file
    if FILES[0] not in paths:
        raise LabError(f"{path} has no train_clean file. Its files are named {', '.join(FILES)}.")
    return paths


def _split_off(given: Splits) -> Splits:
    """By the text alone, so that every run has the same split and repeats stay together."""
    parts = {item.pieces: tenth(" ".join(item.pieces)) for item in given.train}
    held = {text for text, part in parts.items() if part < (2 if given.dev else 3)}
    known = {label for item in given.train if item.pieces not in held for label in item.labels}
    if known:  # a rare class is needed for training
        held -= {item.pieces for item in given.train if not known.issuperset(item.labels)}
    kept = [item.pieces not in held for item in given.train]
    out = [item for item in given.train if item.pieces in held]
    return Splits(
        list(compress(given.train, kept)),
        list(compress(given.paired, kept)),
        [item for item in given.pool if item.pieces not in held],
        given.dev or [item for item in out if parts[item.pieces] == 2],
        [item for item in out if parts[item.pieces] < 2],
    )


def hold_out(
    items: list[T], text: Callable[[T], str], source: str, tenths: int = 2
) -> tuple[list[T], list[T]]:
    """The rest, and about so many tenths: the same in every run, with repeats kept together."""
    parts: tuple[list[T], list[T]] = [], []
    for item in items:
        parts[tenth(text(item)) < tenths].append(item)
    if not all(parts):
        raise LabError(f"{source} has too few items ({len(items)}) to hold some out for testing.")
    return parts


def tenth(text: str) -> int:
    """Which of ten parts a text belongs to."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]) % 10
