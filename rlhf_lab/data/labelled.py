"""Labelled texts: a class for each row of a table, or a tag for each word of a CoNLL file."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.tables import Column, read_table
from rlhf_lab.data.text_files import read_text
from rlhf_lab.text.codec import normal_form

TEXT_NAMES = "text", "news_title", "title", "sentence", "content", "headline", "review"
LABEL_NAMES = "label", "class", "topic", "category", "labels", "target"
MAX_WORDS = 256  # a longer sentence is split, since all are padded to the longest


@dataclass(frozen=True)
class Item:
    """A text with one label, or a sentence's words with a label each."""

    pieces: tuple[str, ...]
    labels: tuple[str, ...]
    places: tuple[str, ...]  # the file and line of each

    def __getitem__(self, part: slice) -> "Item":
        return Item(self.pieces[part], self.labels[part], self.places[part])


def read_classes(
    path: Path, text_column: str | None = None, label_column: str | None = None
) -> list[Item]:
    columns = [
        Column([text_column] if text_column else TEXT_NAMES, "env.text_column"),
        Column([label_column] if label_column else LABEL_NAMES, "env.label_column"),
    ]
    items = []
    for row in read_table(path, columns):
        text, label = row.text(0), row.text(1)
        if not (text and label):
            raise LabError(f"{row.where} has no {'label' if text else 'text'}.")
        items.append(Item((text,), (label,), (row.where,)))
    return items


def read_tags(path: Path) -> list[Item]:
    """The word is the first column and the tag the last. IO tags become BIO."""
    sentences: list[list[tuple[str, str, str]]] = [[]]
    for number, line in enumerate(read_text(path).split("\n"), 1):
        where = f"{path}, line {number}"
        cells = re.split(r" *\t[ \t]*" if "\t" in line else " +", line.strip(" \t"))
        if not line.strip() or cells[0] == "-DOCSTART-":
            sentences.append([])
        elif not (line.startswith("# ") and len(cells) != 2 and not _is_tag(cells[-1])):
            if len(cells) < 2:
                raise LabError(f"{where}: expected a word and its tag, not {line[:40]!r}.")
            sentences[-1].append((normal_form(cells[0]), normal_form(cells[-1]), where))
    items = [Item(*zip(*sentence, strict=True)) for sentence in sentences if sentence]
    if not items:
        raise LabError(f"{path} has no sentences.")
    items = [Item(item.pieces, to_bio(item.labels), item.places) for item in items]
    return [
        item[at : at + MAX_WORDS] for item in items for at in range(0, len(item.pieces), MAX_WORDS)
    ]


def to_bio(tags: Sequence[str]) -> tuple[str, ...]:
    """A span that starts with I-X, or with a bare X, gets B-X. So do BIOES's and BILOU's."""
    converted, running = [], ""
    for tag in tags:
        prefix, kind = (tag[0], tag[2:]) if re.match(r"[BIESLU]-.", tag) else ("I", tag)
        inside = prefix in "IEL" and kind == running
        converted.append("O" if tag == "O" else f"{'I' if inside else 'B'}-{kind}")
        running = "" if tag == "O" or prefix in "ESLU" else kind
    return tuple(converted)


def check_paired(clean: Sequence[Item], noisy: Sequence[Item]) -> None:
    """They are paired by position. A word may be spelt otherwise, but a text may not be another."""
    for ours, theirs in zip(clean, noisy, strict=False):
        words = [" ".join(item.pieces).split() for item in (ours, theirs)]
        differing = sum(a != b for a, b in zip(*words, strict=False))
        differing += abs(len(words[0]) - len(words[1]))
        if len(ours.pieces) != len(theirs.pieces) or differing > (len(words[0]) + 5) // 10:
            raise LabError(
                f"{theirs.places[0]} does not line up with {ours.places[0]}. "
                "The two files must hold the same items in the same order."
            )
    if len(clean) != len(noisy):
        shorter, longer = sorted([clean, noisy], key=len)
        raise LabError(
            f"{longer[len(shorter)].places[0]} has no partner: the other file ends at "
            f"{shorter[-1].places[-1]}."
        )


def check_known(items: Sequence[Item], names: Sequence[str]) -> None:
    """Each label must be among `names`, and be spelled one way."""
    known, spellings = set(names), dict[str, str]()
    for item in items:
        for label, where in zip(item.labels, item.places, strict=True):
            first = spellings.setdefault(
                unicodedata.normalize("NFKC", label).casefold().rstrip("."), label
            )
            if first != label:
                raise LabError(f"{where}: {label!r} is spelled {first!r} elsewhere. Keep to one.")
            if label not in known:
                raise LabError(
                    f"{where}: the label {label!r} is not in the training set, which has "
                    f"{', '.join(names[:20])}."
                )


def _is_tag(cell: str) -> bool:
    return bool(re.fullmatch(r"O|[BIESLU]-\S+", cell))
