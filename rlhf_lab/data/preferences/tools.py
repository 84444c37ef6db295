"""The exports of particular tools, as records with the usual columns.

To read another, write a function from its record to ours, and add it to `tool_of`.
"""

import math
from collections import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.messages import parsed
from rlhf_lab.data.files.records import Record, excerpt, plain_name
from rlhf_lab.data.files.tables import Key, number_of
from rlhf_lab.data.mapping import Mapping

Fields = dict[str, Any]
ONE_HOT = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


class Part(NamedTuple):
    """One of our rows within a tool's record, and where an export finds its cells."""

    fields: Fields
    path: Key = ()  # of the member that holds its vote, if the record can hold several
    home: Key = ()  # of its other fields
    paths: abc.Mapping[str, Key] = {}  # of its answers, by their names in `fields`
    sides: tuple[Key, Key] | None = None  # two values whose swap reverses its vote


class Tool(NamedTuple):
    name: str
    convert: Callable[[Fields, Mapping], Iterator[Part]]

    def parts(self, record: Record, mapping: Mapping) -> list[Part]:
        try:
            return list(self.convert(record.fields, mapping))
        except LabError as error:
            raise LabError(f"{record.where}: {error}") from error
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise LabError(f"{record.where} is not laid out as {self.name} is.") from error


def tool_of(sample: Sequence[Record]) -> Tool | None:
    for _, _, fields in sample:
        if {"winner_model_a", "winner_model_b"} <= set(map(plain_name, fields)):
            return Tool("Chatbot Arena's export", _arena)
        if isinstance(fields.get("data"), dict) and "annotations" in fields:
            return Tool("Label Studio's export", _label_studio)
        if "annotation_id" in fields and any(map(_selection, fields.values())):
            return Tool("Label Studio's export", _label_studio_min)
        if all(isinstance(fields.get(key), dict) for key in ("fields", "responses")):
            return Tool("Argilla's export", _argilla)
    return None


def _arena(fields: Fields, mapping: Mapping) -> Iterator[Part]:
    """A column for each outcome. Prompts and responses may be lists, with a text for each turn."""
    row = {plain_name(name): value for name, value in fields.items()}
    marks = {side: number_of(row.pop(name, None), "a winner") for name, side in ONE_HOT.items()}
    won = [side for side, mark in marks.items() if mark == 1]
    if len(won) > 1 or any(mark not in (0, 1) and not math.isnan(mark) for mark in marks.values()):
        raise LabError(f"one of {', '.join(ONE_HOT)} must be 1, and the others 0.")
    if isinstance(questions := parsed(row.get("prompt")), list):
        row["prompt"] = questions[0]
        for side in "response_a", "response_b":
            answers = parsed(row[side])
            turns = zip(questions, answers if isinstance(answers, list) else [answers], strict=True)
            roles = (zip(("user", "assistant"), turn, strict=True) for turn in turns)
            row[side] = [{"role": role, "content": text} for turn in roles for role, text in turn]
    elif all(str(row.get(side)).startswith('["') for side in ("response_a", "response_b")):
        raise LabError("the responses are lists of turns, but the prompt is not.")
    sides = ("winner_model_a",), ("winner_model_b",)
    yield Part(row | {"winner": won[0] if won else None}, sides=sides)


def _label_studio(fields: Fields, mapping: Mapping) -> Iterator[Part]:
    """A task with its annotations."""
    _need_sides(mapping)
    task = fields["data"] | _kept_if_named("data", fields, mapping)
    annotations = enumerate(fields.get("annotations") or [])
    done = {str(at): one for at, one in annotations if not one.get("was_cancelled")}
    if not done:
        yield Part(task | {"annotator": None} | _checked(fields))
    for at, one in done.items():
        who, path = one.get("completed_by"), ("annotations", at)
        who = who.get("email", who.get("id")) if isinstance(who, dict) else who
        answers = {
            str(result.get("from_name")): (result["value"], (*path, "result", str(n), "value"))
            for n, result in enumerate(one.get("result", []))
        }
        given, paths = _selected(answers, mapping)
        yield Part(task | {"annotator": who} | _checked(one) | given, path, ("data",), paths)


def _label_studio_min(fields: Fields, mapping: Mapping) -> Iterator[Part]:
    _need_sides(mapping)
    answers = {
        name: (pick, (name, "0") if isinstance(parsed(value), list) else (name,))
        for name, value in fields.items()
        if (pick := _selection(value))
    }
    given, paths = _selected(answers, mapping)
    yield Part({name: fields[name] for name in fields if name not in answers} | given, paths=paths)


def _checked(vote: Fields) -> Fields:
    return {"checked": vote["checked"]} if "checked" in vote else {}


def _selection(value: Any) -> Any:
    value = parsed(value)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return value if isinstance(value, dict) and "selected" in value else None


def _selected(answers: Fields, mapping: Mapping) -> tuple[Fields, dict[str, Key]]:
    """Each question's answer and its path. A lone comparison is the winner, by default."""
    compared = [name for name, (value, _) in answers.items() if "selected" in value] or [*answers]
    lone = compared[0] if len(compared) == 1 and not mapping.given("winner") else None
    given, paths = {}, {}
    for question, (value, path) in answers.items():
        name = "winner" if question == lone else question
        given[name] = value.get("selected") or " ".join(value.get("choices", []))
        paths[name] = (*path, "selected") if "selected" in value else (*path, "choices", "0")
    return given, paths


def _need_sides(mapping: Mapping) -> None:
    if not (mapping.given("response_a") and mapping.given("response_b")):
        raise LabError(
            "Label Studio's export does not say which field was shown on the left. Name it with "
            f"{mapping.option('response_a')}, and the other with {mapping.option('response_b')}."
        )


def _argilla(fields: Fields, mapping: Mapping) -> Iterator[Part]:
    """Each person's answer to one question: a ranking of fields, best first, or a label."""
    shown, questions = fields["fields"], fields.get("responses") or {}
    named = mapping.given("winner")
    ranks = [q for q, all_ in questions.items() if any(isinstance(a["value"], list) for a in all_)]
    if len(asked := named or ranks or list(questions)) > 1:
        raise LabError(f"name one of {', '.join(asked)} with {mapping.option('winner')}.")
    task = shown | _kept_if_named("fields", fields, mapping)
    answers = questions.get(asked[0]) if asked else None
    for n, answer in enumerate(answers or [{}]):
        path = ("responses", asked[0], str(n)) if answers else ()
        value = answer.get("value") if answer.get("status", "submitted") == "submitted" else None
        row = task | {"annotator": answer.get("user_id")} | _checked(answer if answers else fields)
        if not isinstance(value, list):
            winner = named[0] if named else "winner"
            yield Part(row | {winner: value}, path, ("fields",), {winner: (*path, "value")})
            continue
        rank = {
            **{one: at for at, one in enumerate(value) if isinstance(one, str)},
            **{one["value"]: one["rank"] for one in value if isinstance(one, dict)},
        }
        if unknown := rank.keys() - shown.keys():
            raise LabError(f"the ranking names {excerpt(min(unknown))}, which is not a field.")
        names = [name for name in shown if name in rank]
        row = {name: row[name] for name in row if name not in rank}
        row |= {"responses": [shown[one] for one in names], "ranks": [rank[one] for one in names]}
        within = ("value",) if any(isinstance(one, dict) for one in value) else ()
        first, second = ((*path, "value", at, *within) for at in "01")
        yield Part(row, path, ("fields",), sides=(first, second))


def _kept_if_named(name: str, fields: Fields, mapping: Mapping) -> Fields:
    """The nested fields as they were, for options that name them by their whole paths."""
    return {name: fields[name]} if f"'{name}." in repr(mapping) else {}
