"""Labelled texts: a class for each row of a table, or a tag for each word of a CoNLL file."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.tables import Column, Reading, read_examples
from rlhf_lab.data.files.text_files import TextStream
from rlhf_lab.text.codec import normal_form

log = logging.getLogger(__name__)

TEXT_NAMES = "text", "news_title", "title", "sentence", "content", "headline", "review"
LABEL_NAMES = "label", "class", "topic", "category", "labels", "target"
MISSING = "na", "n/a", "#n/a", "<na>", "nan", "null"  # as R, Excel and pandas write no value
WORD_HEADS = "word", "words", "token", "tokens", "form", "text", "id"  # in a header line
TAG_HEADS = "tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "bio"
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
    path: Path,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
) -> list[Item]:
    columns = {
        "text": Column([text_column] if text_column else TEXT_NAMES, "env.text_column"),
        "label": Column([label_column] if label_column else LABEL_NAMES, "env.label_column"),
    }
    rows = read_examples(path, columns, encoding)
    missing = [row for row in rows if row.text(1).casefold() in MISSING]
    if missing and sum(row.text(1).isdecimal() for row in rows) == len(rows) - len(missing):
        raise LabError(f"{missing[0].where} has no label, only {missing[0].text(1)}.")
    return [Item((row.text(0),), (row.text(1),), (row.where,)) for row in rows]


def read_tags(path: Path, encoding: str | None = None) -> list[Item]:
    """The word is the first column, after any numbers, and the tag the last. Tags become BIO."""
    file = TextStream.open(path, encoding)
    sentences: list[list[tuple[list[str], str]]] = [[]]
    for number, line in enumerate(file.lines(), 1):
        where, bare = f"{path}, line {number}", line.strip(" \t\n")
        cells = re.split(r" *\t[ \t]*" if "\t" in bare else " +", bare)
        if not line.strip() or cells[0] == "-DOCSTART-":
            sentences.append([])
        elif line.startswith("#") and _is_comment(cells, within=bool(sentences[-1]), line=line):
            continue
        elif len(cells) < 2:
            raise LabError(f"{where}: expected a word and its tag, not {line[:-1][:40]!r}.")
        elif not (cells[0].lower() in WORD_HEADS and cells[-1].lower() in TAG_HEADS):
            sentences[-1].append(([normal_form(cell) for cell in cells], where))
    if not (sentences := [sentence for sentence in sentences if sentence]):
        raise LabError(f"{path} has no sentences.")
    word = int(all(len(cells) > 2 and cells[0].isdigit() for s in sentences for cells, _ in s))
    items = [
        Item(*zip(*((cells[word], cells[-1], where) for cells, where in sentence), strict=True))
        for sentence in sentences
    ]
    _check_one_scheme(items)
    items = [Item(item.pieces, to_bio(item.labels), item.places) for item in items]
    lengths = [len(item.pieces) for item in items]
    notes = {"sentences": len(items), "split for length": sum(n > MAX_WORDS for n in lengths)}
    log.info(Reading(str(path), sum(lengths), file.encoding, notes=Counter(notes)))
    return [
        item[at : at + MAX_WORDS] for item in items for at in range(0, len(item.pieces), MAX_WORDS)
    ]


def to_bio(tags: Sequence[str]) -> tuple[str, ...]:
    """A span that starts with I-X, or with a bare X, gets B-X. So do BIOES's and BILOU's."""
    converted, running = [], ""
    for tag in tags:
        tag = tag.upper() if re.fullmatch(r"o|[bieslu]-.+", tag) else tag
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
            check_spelling(label, where, spellings)
            if label not in known:
                raise LabError(
                    f"{where}: the label {label!r} is not in the training set, which has "
                    f"{', '.join(names[:20])}."
                )


def check_spelling(label: str, where: str, seen: dict[str, str]) -> None:
    """It must not differ from a label that was `seen` only in case, width or a full stop."""
    first = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
    if first != label:
        raise LabError(f"{where}: {label!r} is spelled {first!r} elsewhere. Keep to one.")


def _is_tag(cell: str) -> bool:
    return bool(re.fullmatch(r"[Oo]|[BIESLUbieslu]-\S+", cell))


def _is_comment(cells: list[str], within: bool, line: str) -> bool:
    """As against the word # or a hashtag, with its tag. Comments come before their sentence."""
    if _is_tag(cells[-1]):
        return False
    if cells[0] != "#":
        return len(cells) == 1 or "=" in line
    return len(cells) != 2 or not (within or cells[-1].isupper())


def _check_one_scheme(items: Sequence[Item]) -> None:
    """Among tags such as B-PER, a bare word is a title, a header or a slip, not a new kind."""
    tags = [pair for item in items for pair in zip(item.labels, item.places, strict=True)]
    kinds = {tag[2:] for tag, _ in tags if len(tag) > 1 and _is_tag(tag)}
    for tag, where in tags if kinds else ():
        if not _is_tag(tag) and tag not in kinds:
            raise LabError(
                f"{where}: {tag!r} is not a tag like the others, such as O or B-{min(kinds)}."
            )
