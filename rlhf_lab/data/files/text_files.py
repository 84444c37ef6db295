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
from typing import Any, BinaryIO, NamedTuple, cast

import chardet

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.data import limits

GZIP = b"\x1f\x8b"
SAMPLE_BYTES = 2**16
BLOCK_BYTES = 2**20

detect = partial(
    chardet.detect,
    encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
    exclude_encodings=[f"iso8859-{part}" for part in (3, 4, 10, 13, 14, 15, 16)],  # rare
    prefer_superset=True,
)


class Size(NamedTuple):
    bytes: int
    lines: int
    long_line: int  # the number of the first that is past the limit, or 0


@dataclass(frozen=True)
class TextStream:
    """It is read afresh, a line at a time, whenever its lines are asked for."""

    path: Path
    encoding: str
    gzipped: bool
    size: Size

    @classmethod
    def open(cls, path: Path, encoding: str | None = None) -> "TextStream":
        """Without an `encoding`, it is detected."""
        size = measure(path)
        encoding = encoding or detect(_sample(path))["encoding"]
        if encoding is None:
            raise LabError(f"{path} is not a text file. Save it as UTF-8 text.")
        try:
            "".encode(encoding)
        except LookupError:
            raise LabError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
        return cls(path, codecs.lookup(encoding).name, read_bytes(path, 1)[1], size)

    @property
    def suffix(self) -> str:
        """Such as .csv or .jsonl.gz."""
        return "".join(self.path.suffixes[-2 if self.path.suffix.lower() == ".gz" else -1 :])

    def saved_lines(self) -> Iterator[str]:
        """With their own line ends."""
        if self.size.long_line:
            limits.LINE.check(self.size.bytes, f"{self.path}, line {self.size.long_line}")
        with _opened(self.path) as file:
            text = io.TextIOWrapper(file, self.encoding, "rlhf_lab.damage", newline="")
            for number, line in enumerate(text, 1):
                yield self._undamaged(line, number)

    def text(self, most: int = -1) -> str:
        """All of it, or so many characters."""
        with _opened(self.path) as file:
            text = io.TextIOWrapper(file, self.encoding, "rlhf_lab.damage", newline="")
            return self._undamaged(text.read(most), 1)

    def lines(self) -> Iterator[str]:
        """Each ends with a line feed alone. After the first, a byte order mark may be a word."""
        for at, line in enumerate(self.saved_lines()):
            yield line.rstrip("\r\n") + "\n" if at else plain_line(line)

    def encode(self, lines: Iterable[str]) -> bytes:
        """A file saved in the same way, with these lines."""
        data = b"".join(codecs.iterencode(lines, self.encoding))
        return gzip.compress(data, 6, mtime=0) if self.gzipped else data

    def _undamaged(self, text: str, line: int) -> str:
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise LabError(
                f"{self.path}, line {line}: this is not {self.encoding} text. "
                "Save the file as UTF-8, or name its encoding with the encoding option."
            )
        return text


def measure(path: Path) -> Size:
    """A quick pass over the bytes, which refuses a file that is too large before it is parsed."""
    size = lines = unended = long_line = 0
    with _opened(path) as file:
        limits.FILE.check(path.stat().st_size, path)
        while block := file.read(BLOCK_BYTES):
            limits.FILE.check(size := size + len(block), path)
            if size > limits.SMALL and isinstance(file, gzip.GzipFile):
                limits.PACKING.check(size / cast(BinaryIO, file.fileobj).tell(), path)
            end = b"\n" if b"\n" in block else b"\r"
            first, last = block.find(end), block.rfind(end)
            if unended + (first if first >= 0 else len(block)) > limits.LINE.most:
                long_line = long_line or lines + 1
            unended = len(block) - last - 1 + (unended if last < 0 else 0)
            lines += block.count(end)
    return Size(size, lines + bool(unended), long_line)


def format_of(path: Path) -> str:
    """Its last suffix but for .gz, in lower case."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def plain_line(saved: str) -> str:
    """Where files were joined, any line can start with a byte order mark."""
    return saved.removeprefix("\ufeff").rstrip("\r\n") + "\n"


def line_end(saved: str) -> str:
    return saved[len(saved.rstrip("\r\n")) :]


def ended(lines: Iterable[str]) -> Iterator[str]:
    """With a line end between any two, since a shard's last line may have none."""
    last = "\n"
    for line in lines:
        yield line if last.endswith(("\n", "\r")) else "\n" + line
        last = line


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
