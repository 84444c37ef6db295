"""Lines as lower-case words, for models with a vocabulary of their own."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

END, UNKNOWN = "", "<unk>"  # a vocabulary's first two words
CLITIC = r"n't\b|'(?:s|d|ld|re|ll|ve|m)\b"
WORD = re.compile(rf"{UNKNOWN}|\w+(?=n't\b)|{CLITIC}|\w+|[^\w\s]")
GLUE = re.compile(rf" (?=[.,!?;:])|(?<=\w)(?<!'\w)(?<!'\w\w) (?={CLITIC})")
LONGEST = 24  # characters; anything longer stays out of a vocabulary


def split(line: str) -> list[str]:
    """Punctuation and clitics are words of their own: "don't" is "do" and "n't"."""
    return WORD.findall(line.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def join(words: Iterable[str]) -> str:
    """A line that `split` takes apart into the same words."""
    return GLUE.sub("", " ".join(filter(None, words)))


def without_marks(words: Iterable[str]) -> list[str]:
    return [word for word in words if len(word) > 1 or word.isalnum()]


def vocabulary(lines: Iterable[str], size: int, min_count: int) -> tuple[str, ...]:
    counts = Counter(word for line in lines for word in split(line) if len(word) <= LONGEST)
    del counts[UNKNOWN]
    return END, UNKNOWN, *(word for word, n in counts.most_common(size - 2) if n >= min_count)


def variety(lines: list[str]) -> dict[str, float]:
    """Shows a collapse. Distinct bigrams alone would miss one to very short lines."""
    rows = [split(line) for line in lines]
    bigrams = [pair for row in rows for pair in pairwise(row)]
    return {
        "text/length": sum(map(len, rows)) / len(rows),
        "text/distinct_bigrams": len(set(bigrams)) / max(len(bigrams), 1),
        "text/unique": len(set(map(tuple, rows))) / len(rows),
    }
