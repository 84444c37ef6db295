"""The exports of particular tools, as records with the usual columns.

To read another, write a function from its record to ours, and add it to `tool_of`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.messages import parsed
from rlhf_lab.data.files.records import Record, excerpt, plain_name
from rlhf_lab.data.files.tables import number_of
from rlhf_lab.data.mapping import Mapping

Fields = dict[str, Any]
ONE_HOT = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


class Tool(NamedTuple):
    name: str
    convert: Callable[[Fields, Mapping], Iterator[Fields]]

    def records(self, record: Record, mapping: Mapping) -> list[Record]:
        try:
            return [record._replace(fields=one) for one in self.convert(record.fields, mapping)]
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


def _arena(fields: Fields, mapping: Mapping) -> Iterator[Fields]:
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
    yield row | {"winner": won[0] if won else None}


def _label_studio(fields: Fields, mapping: Mapping) -> Iterator[Fields]:
    """A task with its annotations."""
    _need_sides(mapping)
    task = fields["data"] | _kept_if_named("data", fields, mapping)
    done = [one for one in fields.get("annotations") or [] if not one.get("was_cancelled")]
    for one in done or [{}]:
        who = one.get("completed_by")
        who = who.get("email", who.get("id")) if isinstance(who, dict) else who
        answers = {str(part.get("from_name")): part["value"] for part in one.get("result", [])}
        yield task | {"annotator": who} | _selected(answers, mapping)


def _label_studio_min(fields: Fields, mapping: Mapping) -> Iterator[Fields]:
    _need_sides(mapping)
    answers = {name: pick for name, value in fields.items() if (pick := _selection(value))}
    task = {name: fields[name] for name in fields if name not in answers}
    yield task | _selected(answers, mapping)


def _selection(value: Any) -> Any:
    value = parsed(value)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return value if isinstance(value, dict) and "selected" in value else None


def _selected(answers: Fields, mapping: Mapping) -> Fields:
    """Each question's answer under its name. A lone comparison is the winner, by default."""
    given = {
        name: value.get("selected") or " ".join(value.get("choices", []))
        for name, value in answers.items()
    }
    compared = [name for name, value in answers.items() if "selected" in value] or list(given)
    if len(compared) == 1 and not mapping.given("winner"):
        given["winner"] = given.pop(compared[0])
    return given


def _need_sides(mapping: Mapping) -> None:
    if not (mapping.given("response_a") and mapping.given("response_b")):
        raise LabError(
            "Label Studio's export does not say which field was shown on the left. Name it with "
            f"{mapping.option('response_a')}, and the other with {mapping.option('response_b')}."
        )


def _argilla(fields: Fields, mapping: Mapping) -> Iterator[Fields]:
    """Each person's answer to one question: a ranking of fields, best first, or a label."""
    shown, questions = fields["fields"], fields.get("responses") or {}
    named = mapping.given("winner")
    ranks = [q for q, all_ in questions.items() if any(isinstance(a["value"], list) for a in all_)]
    if len(asked := named or ranks or list(questions)) > 1:
        raise LabError(f"name one of {', '.join(asked)} with {mapping.option('winner')}.")
    task = shown | _kept_if_named("fields", fields, mapping)
    answers = questions.get(asked[0]) if asked else None
    for answer in answers or [{}]:
        value = answer.get("value") if answer.get("status", "submitted") == "submitted" else None
        row = task | {"annotator": answer.get("user_id")}
        if not isinstance(value, list):
            yield row | {named[0] if named else "winner": value}
            continue
        rank = {
            **{one: at for at, one in enumerate(value) if isinstance(one, str)},
            **{one["value"]: one["rank"] for one in value if isinstance(one, dict)},
        }
        if unknown := rank.keys() - shown.keys():
            raise LabError(f"the ranking names {excerpt(min(unknown))}, which is not a field.")
        names = [name for name in shown if name in rank]
        row = {name: row[name] for name in row if name not in rank}
        yield row | {"responses": [shown[n] for n in names], "ranks": [rank[n] for n in names]}


def _kept_if_named(name: str, fields: Fields, mapping: Mapping) -> Fields:
    """The nested fields as they were, for options that name them by their whole paths."""
    return {name: fields[name]} if f"'{name}." in repr(mapping) else {}
