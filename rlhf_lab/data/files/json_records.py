"""Records in JSON: a line each, in a list, or in an object by id or by column."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import limits
from rlhf_lab.data.files.records import Edited, Export, Record, Table
from rlhf_lab.data.files.text_files import TextStream, ended, format_of, plain_line

GAP = re.compile(r"[\s,:\ufeff]*")
DECODE = json.JSONDecoder().raw_decode
WRAPPERS = "data", "rows", "records", "items", "examples"  # keys that hold the list of records


def holds_json(file: TextStream) -> bool:
    start = file.text(4096).lstrip("\ufeff").lstrip()
    return format_of(file.path) in (".json", ".jsonl", ".ndjson") or start.startswith(("{", "[{"))


def json_table(file: TextStream) -> Table:
    if file.size.long_line and format_of(file.path) == ".json":
        return JsonDocument(file)
    first, *more = [*islice(filter(str.strip, file.lines()), 2)] or [""]
    if re.fullmatch(r"\s*(\[|\{|\[\s*\{)\s*", first) or (first and not more):
        return JsonDocument(file)
    try:
        json.loads(first)
    except (ValueError, RecursionError):  # one value over many lines, or a broken first line
        return JsonDocument(file) if first else JsonLines(file)
    return JsonLines(file)


class JsonLines(Table):
    def __init__(self, file: TextStream) -> None:
        self.file, self.name, self.encoding = file, str(file.path), file.encoding

    def joins(self, other: Table) -> bool:
        return isinstance(other, JsonLines) and other.encoding == self.encoding

    def write(self, entries: Iterable[Edited], added: str | None) -> Export:
        lines = (
            saved if record is None or fields is record.fields else _patched(saved, fields)
            for saved, record, fields in entries
            if record is None or fields is not None
        )
        return Export(self.file.suffix, self.file.encode(ended(lines)))

    def entries(self) -> Iterator[tuple[str, Record | None]]:
        for number, saved in enumerate(self.file.saved_lines(), 1):
            where, line = f"{self.name}, line {number}", plain_line(saved)
            try:
                yield saved, None if line.isspace() else Record(where, number, json.loads(line))
            except (ValueError, RecursionError) as error:
                raise _not_json(where, error) from error


class Member(NamedTuple):
    """Of a list or an object, with its place in the text."""

    key: Any
    value: Any
    start: int
    value_start: int
    stop: int


class JsonDocument(Table):
    """One value, which unlike JSON Lines is held in memory whole."""

    def __init__(self, file: TextStream) -> None:
        self.file, self.name, self.encoding = file, str(file.path), file.encoding
        limits.DOCUMENT.check(file.size.bytes, self.name)
        self.text = text = file.text()
        try:
            whole = json.loads(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise _not_json(f"{self.name}, line {getattr(error, 'lineno', 1)}", error) from error
        values = list(whole.values()) if isinstance(whole, dict) else []
        self.start: int | None = _skip(text, 0)  # of what holds the records; None if it is one
        self.columns: dict[str, Any] = {}
        if not all(isinstance(value, dict) for value in values):
            wrapper = next((key for key in WRAPPERS if isinstance(whole.get(key), list)), None)
            places = (one.value_start for one in _members(text, 0) if one.key == wrapper)
            self.start = next(places) if wrapper else None
        elif values and all(key.isdigit() for value in values for key in value):  # as pandas has it
            self.columns = whole
        elif not isinstance(whole, list | dict) or (values[1:] and not {*values[0]} & {*values[1]}):
            self.start = None

    def entries(self) -> Iterator[tuple[Any, Record]]:
        if self.columns:
            for at, row in enumerate(next(iter(self.columns.values())), 1):
                fields = {name: column.get(row) for name, column in self.columns.items()}
                yield row, Record(f"{self.name}, record {at}", at, fields)
        elif self.start is None:
            yield None, Record(f"{self.name}, line 1", 1, DECODE(self.text, _skip(self.text, 0))[0])
        else:
            line, previous = 1, 0
            for member in _members(self.text, self.start):
                line += self.text.count("\n", previous, previous := member.start)
                name = member.key + 1 if isinstance(member.key, int) else member.key
                yield member, Record(f"{self.name}, line {line}, record {name}", line, member.value)

    def write(self, entries: Iterable[Edited], added: str | None) -> Export:
        text = self.text
        if self.columns:
            rows = {row: fields for row, _, fields in entries if fields is not None}
            names = [*self.columns, *filter(None, [added])]
            parts = [json.dumps({n: {r: one[n] for r, one in rows.items()} for n in names})]
        elif self.start is None:
            parts = [_patched(text, fields) for _, _, fields in entries if fields is not None]
        else:
            spans, kept = [], []
            for (_, value, start, value_start, stop), _, fields in entries:
                spans.append((start, stop))
                if fields is value:
                    kept.append(text[start:stop])
                elif fields is not None:
                    kept.append(text[start:value_start] + _patched(text[value_start:stop], fields))
            between = text[spans[0][1] : spans[1][0]] if spans[1:] else ","
            parts = [text[: spans[0][0]], between.join(kept), text[spans[-1][1] :]]
        return Export(self.file.suffix, self.file.encode(parts))


def _members(text: str, start: int) -> Iterator[Member]:
    """Of the valid list or object that comes next in the text."""
    opening = _skip(text, start)
    start, count = _skip(text, opening + 1), 0
    while text[start] not in "]}":
        key, at = DECODE(text, start) if text[opening] == "{" else (count, start)
        value, stop = DECODE(text, at := _skip(text, at))
        yield Member(key, value, start, at, stop)
        start, count = _skip(text, stop), count + 1


def _patched(text: str, new: Any) -> str:
    """The text of a value, changed as little as possible: 1.10 stays 1.10, even if it moves."""
    opening = text[_skip(text, 0)]
    alike = isinstance(new, dict if opening == "{" else list) and opening in "[{"
    members = list(_members(text, 0)) if alike else []
    if not members or (isinstance(new, list) and len(new) != len(members)):
        return json.dumps(new)
    parts, done = [], 0
    for member in members:
        if not _same(value := new[member.key], member.value):
            moved = next((one for one in members if _same(one.value, value)), None)
            _, _, _, start, stop = moved or member
            saved = text[start:stop] if moved else _patched(text[start:stop], value)
            parts += [text[done : member.value_start], saved]
            done = member.stop
    parts.append(text[done : members[-1].stop])
    if isinstance(new, dict):
        keys = {member.key for member in members}
        parts += [f", {json.dumps(k)}: {json.dumps(v)}" for k, v in new.items() if k not in keys]
    return "".join(parts) + text[members[-1].stop :]


def _same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and a == b


def _skip(text: str, at: int) -> int:
    """To the next value."""
    gap = GAP.match(text, at)
    return gap.end() if gap else at


def _not_json(where: str, error: Exception) -> LabError:
    return LabError(f"{where} is not valid JSON: {getattr(error, 'msg', 'it is too deep')}.")
