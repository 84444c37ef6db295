"""Changes to a record's fields, however deep they lie."""

from collections.abc import Iterable
from typing import Any

from rlhf_lab.data.files.messages import parsed
from rlhf_lab.data.files.records import as_json
from rlhf_lab.data.files.tables import Column, Key, Picker, Row, is_true, value_at

Changes = dict[Key, Any]
DELETE = object()  # as the new value of a list's member
TRUE_FOR = {"0": "1", "0.0": "1.0", "no": "yes", "No": "Yes", "False": "True", "FALSE": "TRUE"}


def with_changes(fields: Any, changes: Changes) -> Any:
    """A copy, which shares what does not change."""
    for key, value in sorted(changes.items(), key=_deletions_last):
        fields = _with_value(fields, key, value)
    return fields


def swapped(fields: Any, a: Key, b: Key) -> Changes:
    return {a: value_at(fields, b), b: value_at(fields, a)}


class CheckedColumn:
    """Marks rows as checked: in the source's own column and spelling, or else in a new one."""

    def __init__(self, pick: Picker, cells: Iterable[Any], wanted: bool) -> None:
        """`cells` are the distinct values of the column."""
        present = (Column(["checked"]).key(names) for names in pick.found)
        key = next(filter(None, present), None)
        self.wanted, self.name = wanted, key[0] if key else "checked"
        self.added = self.name if wanted and not key else None
        given = [cell for cell in cells if cell not in (None, "")]
        self.true = next(filter(is_true, given), _true_beside(given[0]) if given else True)

    def changes(self, path: Key, row: Row, column: int, checked: bool | str) -> Changes:
        """Every record gets a new column, since `datasets` wants the same in all."""
        if not self.wanted or is_true(row.values[column]) or not (checked or self.added):
            return {}
        return {(*path, self.name): self.true if checked is True else checked}


def _true_beside(false: Any) -> Any:
    return TRUE_FOR.get(false.strip(), "true") if isinstance(false, str) else type(false)(1)


def _deletions_last(change: tuple[Key, Any]) -> int:
    """And from the end of their list, so that none moves what is yet to be changed."""
    key, value = change
    return -int(key[-1]) if value is DELETE else -(2**62)


def _with_value(old: Any, key: Key, value: Any) -> Any:
    """The steps are those of `value_at`. A list that a cell holds as text stays text."""
    if isinstance(old, str) and (key or isinstance(value, list)) and parsed(old) is not old:
        return as_json(_with_value(parsed(old), key, value))
    if not key:
        return value
    if not isinstance(old, list):
        old = old or {}
        name = key[0] if key[0] in old else (Column([key[0]]).key(old) or key)[0]
        return old | {name: _with_value(old.get(name), key[1:], value)}
    if not key[0].removeprefix("-").isdecimal():
        return [_with_value(one, key, own) for one, own in zip(old, value, strict=True)]
    at = int(key[0]) % len(old)
    new = _with_value(old[at], key[1:], value)
    return [*old[:at], *([] if new is DELETE else [new]), *old[at + 1 :]]
