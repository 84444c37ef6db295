"""Text files as people save them: in any encoding, with any line ends, gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import chardet

from rlhf_lab.core.errors import LabError, first_line

GZIP = b"\x1f\x8b"
SAMPLE_BYTES = 2**16
MAX_BYTES = 2**34  # unpacked
MAX_LINE = 2**30  # characters

detect = partial(
    chardet.detect,
    encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
    exclude_encodings=[f"iso8859-{part}" for part in (3, 4, 10, 13, 14, 15, 16)],  # rare
    prefer_superset=True,
)


@dataclass(frozen=True)
class TextStream:
    """It is read afresh, a line at a time, whenever its lines are asked for."""

    path: Path
    encoding: str
    gzipped: bool

    @classmethod
    def open(cls, path: Path, encoding: str | None = None) -> "TextStream":
        """Without an `encoding`, it is detected."""
        encoding = encoding or detect(_sample(path))["encoding"]
        if encoding is None:
            raise LabError(f"{path} is not a text file. Save it as UTF-8 text.")
        try:
            "".encode(encoding)
        except LookupError:
            raise LabError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
        return cls(path, codecs.lookup(encoding).name, read_bytes(path, 1)[1])

    @property
    def suffix(self) -> str:
        """Such as .csv or .jsonl.gz."""
        return "".join(self.path.suffixes[-2 if self.path.suffix.lower() == ".gz" else -1 :])

    def saved_lines(self) -> Iterator[str]:
        """With their own line ends."""
        size = 0
        with _opened(self.path) as file:
            text = io.TextIOWrapper(file, self.encoding, "rlhf_lab.damage", newline="")
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE), ""), 1):
                if "\0" in line:
                    raise LabError(
                        f"{self.path}, line {number}: this is not {self.encoding} text. "
                        "Save the file as UTF-8, or name its encoding with the encoding option."
                    )
                if (size := size + len(line)) > MAX_BYTES or len(line) == MAX_LINE:
                    raise LabError(
                        f"{self.path} is larger than 16 GiB, or has a line of 1 GiB. Split it."
                    )
                yield line

    def lines(self) -> Iterator[str]:
        """Each ends with a line feed alone."""
        return map(plain_line, self.saved_lines())

    def encode(self, lines: Iterable[str]) -> bytes:
        """A file saved in the same way, with these lines."""
        data = b"".join(codecs.iterencode(lines, self.encoding))
        return gzip.compress(data, 6, mtime=0) if self.gzipped else data


def format_of(path: Path) -> str:
    """Its last suffix but for .gz, in lower case."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def plain_line(saved: str) -> str:
    """Where files were joined, any line can start with a byte order mark."""
    return saved.removeprefix("\ufeff").rstrip("\r\n") + "\n"


def read_bytes(path: Path, most: int = -1) -> tuple[bytes, bool]:
    """The content, or its start, and whether it was gzipped."""
    with _opened(path) as file:
        return file.read(most), isinstance(file, gzip.GzipFile)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise LabError(f"{path} cannot be read: {reason}.") from error


def _sample(path: Path) -> bytes:
    """The first stretch that says anything about the encoding."""
    with _opened(path) as file:
        while piece := file.read(SAMPLE_BYTES):
            if not piece.isascii() or b"\0" in piece:
                return piece + file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES)
    return b""


# Bytes that cannot be decoded become NUL, so that the line that holds them can be named.
codecs.register_error("rlhf_lab.damage", lambda error: ("\0", error.end))
