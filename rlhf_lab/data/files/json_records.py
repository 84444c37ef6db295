"""Records in JSON: a line each, or in one list, or in one object by id."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.records import Edit, Export, Record, Table, as_json
from rlhf_lab.data.files.text_files import TextStream, format_of, plain_line

GAP = re.compile(r"[\s,:\ufeff]*")
WRAPPERS = "data", "rows", "records", "items", "examples"  # keys that hold the list of records


def holds_json(file: TextStream) -> bool:
    start = next(filter(str.strip, file.lines()), "").lstrip()
    return format_of(file.path) in (".json", ".jsonl", ".ndjson") or start.startswith(("{", "[{"))


def json_table(file: TextStream) -> Table:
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

    def export(self, edit: Edit) -> Export:
        lines = (
            json.dumps(fields) + saved[len(saved.rstrip("\r\n")) :] if fields else saved
            for saved, _, fields in self._edited(edit)
        )
        return Export(self.file.suffix, self.file.encode(lines))

    def entries(self) -> Iterator[tuple[str, Record | None]]:
        for number, saved in enumerate(self.file.saved_lines(), 1):
            where, line = f"{self.name}, line {number}", plain_line(saved)
            try:
                yield saved, None if line.isspace() else Record(where, number, json.loads(line))
            except (ValueError, RecursionError) as error:
                raise _not_json(where, error) from error


class JsonDocument(Table):
    """One value, which unlike JSON Lines is held in memory whole."""

    def __init__(self, file: TextStream) -> None:
        self.file, self.name, self.encoding = file, str(file.path), file.encoding
        self.text = "".join(file.saved_lines())
        try:
            whole = json.loads(self.text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise _not_json(f"{self.name}, line {getattr(error, 'lineno', 1)}", error) from error
        self.by_id, self.unwrapped = isinstance(whole, dict), _unwrapped(whole)

    def entries(self) -> Iterator[tuple[Any, Record]]:
        if self.unwrapped is None:
            return self._members()
        where = f"{self.name}, " + ("record" if len(self.unwrapped) > 1 else "line")
        return ((None, Record(f"{where} {n}", n, one)) for n, one in enumerate(self.unwrapped, 1))

    def export(self, edit: Edit) -> Export:
        """Members that do not change stay as they were written."""
        if self.unwrapped is not None:
            return super().export(edit)
        text, places = self.text, [place for place, _ in self._members()]
        kept = (
            text[start:value] + as_json(fields) if fields else text[start:stop]
            for (start, value, stop), _, fields in self._edited(edit)
        )
        between = text[places[0][2] : places[1][0]] if len(places) > 1 else ","
        parts = text[: places[0][0]], between.join(kept), text[places[-1][2] :]
        return Export(self.file.suffix, self.file.encode(parts))

    def _members(self) -> Iterator[tuple[tuple[int, int, int], Record]]:
        """Where each starts, where its value does (after any id) and where it stops."""
        text, decode = self.text, json.JSONDecoder().raw_decode

        def next_value(at: int) -> int:
            gap = GAP.match(text, at)
            return gap.end() if gap else at

        start, previous, line, count = next_value(next_value(0) + 1), 0, 1, 1
        while text[start] not in "]}":
            line += text.count("\n", previous, start)
            name, at = decode(text, start) if self.by_id else (count, start)
            value, stop = decode(text, next_value(at))
            where = f"{self.name}, line {line}, record {name}"
            yield (start, next_value(at), stop), Record(where, line, value)
            previous, start, count = start, next_value(stop), count + 1


def _unwrapped(whole: Any) -> list[Any] | None:
    """The records, unless they are simply the members of the list or object."""
    if not isinstance(whole, dict):
        return None if isinstance(whole, list) else [whole]
    values = list(whole.values())
    if not all(isinstance(value, dict) for value in values):
        return next((whole[key] for key in WRAPPERS if isinstance(whole.get(key), list)), [whole])
    if values and all(key.isdigit() for value in values for key in value):  # pandas, by column
        return [{name: column.get(row) for name, column in whole.items()} for row in values[0]]
    return None if len(values) < 2 or values[0].keys() & values[1].keys() else [whole]


def _not_json(where: str, error: Exception) -> LabError:
    return LabError(f"{where} is not valid JSON: {getattr(error, 'msg', 'it is too deep')}.")
