"""The ways in which a table says which response is better. Each turns rows into pairs."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.messages import (
    content_of,
    history_of,
    joined,
    parsed,
    split_prompt,
    with_system,
)
from rlhf_lab.data.files.records import as_json, excerpt, plain_name
from rlhf_lab.data.files.tables import Column, Key, Picker, Row, is_true, number_of
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.text.chat import Content, as_text

KINDS = "response", "answer", "output", "completion", "conversation", "text"
USUAL_NAMES = {
    "prompt": ["prompt", "question", "instruction", "query", "conversations", "messages"],
    "system": ["system", "system_prompt", "system_message"],
    "chosen": ["chosen", "preferred_output", "chosen_response"],
    "rejected": ["rejected", "non_preferred_output", "rejected_response"],
    "response_a": [*(f"{k}_a" for k in KINDS), "response1", *(f"{k}_1" for k in KINDS)],
    "response_b": [*(f"{k}_b" for k in KINDS), "response2", *(f"{k}_2" for k in KINDS)],
    "winner": ["winner", "label", "preference", "preferred", "choice", "overall_preference"],
    "annotator": ["annotator", "annotator_id", "worker", "worker_id", "rater", "labeler", "judge"],
    "responses": ["responses", "answers", "completions", "generations", "outputs"],
    "response": ["response", "completion", "answer", "output"],
    "rating": ["rating", "score", "overall_score", "helpfulness", "label", "thumbs"],
    "rank": ["rank", "ranks"],
}
RESPONSE = Column([*USUAL_NAMES["response"], "text"])  # within a member of a list of them
MAX_PAIRS_EACH = 15  # later responses that one is paired with, so that pairs stay linear
# Where every layout has these columns. Its own come first, so these count from the end.
SYSTEM, TOOLS, HISTORY, ANNOTATOR, CHECKED, VERSION = range(-6, 0)


class Label(NamedTuple):
    text: str
    column: str
    at: int  # the column's place among the layout's
    own_format: bool  # whether a run wrote it


class Pair(NamedTuple):
    row: Row
    prompt: Content
    a: Content
    b: Content
    votes: Sequence[tuple[Label | float, str]]  # a label, or the chance that b is better; and whose
    second: Row | None = None  # the row of b, where each response has its own


class Layout(ABC):
    options: ClassVar[set[str]]  # those of the mapping that it takes
    sided = False

    def __init__(self, mapping: Mapping) -> None:
        self.mapping, self.notes = mapping, Counter[str]()
        own = self.columns()
        # In Alpaca's layout, `input` is what an instruction is about.
        usual = [Column(names) for names in (["context"], USUAL_NAMES["prompt"], ["input"])]
        prompts = [
            Column([key], mapping.option("prompt")) for key in mapping.given("prompt")
        ] or usual
        self.prompts = range(len(own), len(own) + len(prompts))
        named = set(map(plain_name, mapping.given("prompt")))
        context = [USUAL_NAMES["system"], ["tools"], ["history"]]
        rest = [Column([name for name in names if name not in named]) for names in context]
        rest += [self.column("annotator", False), Column(["checked"]), Column(["format"])]
        self.pick = Picker([*own, *prompts, *rest], mapping.given("ignore"))

    @abstractmethod
    def columns(self) -> list[Column]: ...

    @abstractmethod
    def pairs(self, rows: Iterable[Row]) -> Iterator[Pair]: ...

    def column(self, name: str, needed: bool = True, usual: Sequence[str] = ()) -> Column:
        given, option = self.mapping.single(name), self.mapping.option(name)
        if given:
            return Column([given], option)
        return Column(usual or USUAL_NAMES[name], option if needed else None)

    def has_prompt(self, row: Row) -> bool:
        return any(row.keys[at] for at in self.prompts)

    def pair(self, row: Row, a: Any, b: Any, votes: Any, implicit: bool = False) -> Pair:
        """With an `implicit` prompt, the responses both open with it."""
        where, values = row.where, row.values
        sides = [content_of(side, where, indented=True) for side in (a, b)]
        self.notes["pairs with an empty response"] += not all(sides)
        prompt, first, second = split_prompt(None if implicit else self.prompt(row), *sides)
        plain = isinstance(a, str) and isinstance(b, str) and not implicit
        if plain and first == second and a != b:  # they may differ only in a leading space
            first, second = (" " * text.startswith(" ") + as_text(first) for text in (a, b))
        if values[HISTORY]:
            prompt = joined([history_of(values[HISTORY], where), prompt])
        system = as_text(content_of(values[SYSTEM], where)) if values[SYSTEM] else ""
        self.notes["pairs with no prompt"] += not (prompt or system)
        return Pair(row, with_system(prompt, system, values[TOOLS]), first, second, votes)

    def prompt(self, row: Row) -> Content:
        pieces: list[Content] = []
        for at in self.prompts:
            value = row.values[at]
            passages = isinstance(value, list) and all(isinstance(one, str) for one in value)
            try:
                pieces += [content_of(one, row.where) for one in (value if passages else [value])]
            except LabError as error:
                option = self.mapping.option("ignore", (row.keys[at] or [""])[0])
                raise LabError(f"{error} If it is no part of the prompt, add {option}.") from error
        return joined(pieces)

    def responses(self, row: Row) -> list[Any]:
        """The first two columns. One may be left out where it is empty, but not both."""
        if row.values[0] is None and row.values[1] is None:
            raise LabError(f"{row.where}: there is no {self.pick.columns[0].names[0]!r}.")
        if row.keys[0] == row.keys[1]:
            name = ".".join(row.keys[0] or ())
            raise LabError(f"{row.where}: {name!r} would be both responses. Name each of them.")
        return row.values[:2]

    def by_score(self, row: Row, scored: Sequence[tuple[Any, float]]) -> Iterator[Pair]:
        """Every pair of these responses. The higher score wins, and equal scores are a tie."""
        for first, (a, low) in enumerate(scored):
            for b, high in scored[first + 1 : first + 1 + MAX_PAIRS_EACH]:
                yield self.pair(row, a, b, [(_label_from_scores(low, high), row.text(ANNOTATOR))])


class Chosen(Layout):
    """The better response and the worse."""

    options: ClassVar = {"chosen", "rejected"}
    implicit = False

    def columns(self) -> list[Column]:
        scores = (
            [f"score_{side}", f"{side}_score", f"{side}_rating"] for side in ("chosen", "rejected")
        )
        optional = (Column(names) for names in (*scores, ["tie"], ["soft_label"]))
        return [self.column("chosen"), self.column("rejected"), *optional]

    def pairs(self, rows: Iterable[Row]) -> Iterator[Pair]:
        for row in rows:
            *scores, tie, soft_label = row.values[2:6]
            tied = is_true(tie)
            with suppress(LabError):  # they need not be numbers, since the columns say who won
                if scores[0] is not None:
                    tied |= number_of(scores[0], row.where) == number_of(scores[1], row.where)
            chance = math.nan if soft_label is None else number_of(soft_label, row.where)
            if not 0 <= chance <= 1 and row.text(5):
                raise LabError(f"{row.where}: a soft_label is from 0 to 1, not {row.text(5)}.")
            label = 0.5 if tied else 0.0 if math.isnan(chance) else 1 - chance
            votes = [(label, row.text(ANNOTATOR))]
            a, b = self.responses(row)
            yield self.pair(row, a, b, votes, self.implicit and not self.has_prompt(row))


class Winner(Layout):
    """Two responses, and a column that says which is better, or one for each annotator."""

    options: ClassVar = {"response_a", "response_b", "winner", "a_wins", "b_wins"}
    sided = True

    def columns(self) -> list[Column]:
        option, given = self.mapping.option("winner"), self.mapping.given("winner")
        winners = [Column([key], option) for key in given] or [self.column("winner")]
        self.winners = range(2, 2 + len(winners))
        return [self.column("response_a"), self.column("response_b"), *winners]

    def name_of(self, row: Row, column: int) -> str:
        return ".".join(row.keys[column] or self.pick.columns[column].names[:1])

    def pairs(self, rows: Iterable[Row]) -> Iterator[Pair]:
        for row in rows:
            votes = []
            for at in self.winners:
                name = self.name_of(row, at)
                who = name if len(self.winners) > 1 else row.text(ANNOTATOR)
                votes.append((Label(row.text(at), name, at, row.values[VERSION] is not None), who))
            a, b = self.responses(row)
            yield self.pair(row, a, b, votes)


class Scored(Layout):
    """Two responses, with a score for each."""

    options: ClassVar = {"response_a", "response_b", "rating"}
    sided = True

    def columns(self) -> list[Column]:
        named = [[key] for key in self.mapping.given("rating")]
        usual = [[f"score_{side}", f"rating_{side}"] for side in "ab"]
        scores = [Column(n, self.mapping.option("rating")) for n in (named if named[1:] else usual)]
        return [self.column("response_a"), self.column("response_b"), *scores[:2]]

    def pairs(self, rows: Iterable[Row]) -> Iterator[Pair]:
        for row in rows:
            scores = [number_of(value, row.where) for value in row.values[2:4]]
            yield from self.by_score(row, list(zip(self.responses(row), scores, strict=True)))


class Ranked(Layout):
    """A list of responses, with a rating or a rank for each, or their order."""

    options: ClassVar = {"responses", "rating", "rank", "order"}

    def columns(self) -> list[Column]:
        ratings = self.column("rating", False, ["ratings", "scores", "rating", "score", "rewards"])
        order = self.column("order", False, ["order", "ranking"])
        return [self.column("responses"), ratings, self.column("rank", False), order]

    def pairs(self, rows: Iterable[Row]) -> Iterator[Pair]:
        for row in rows:
            if (responses := parsed(row.values[0])) is None:
                self.notes["rows dropped for having no list of responses"] += 1
                continue
            if not isinstance(responses, list):
                raise LabError(f"{row.where}: expected a list, not {excerpt(responses)}.")
            scores = self._scores(row, responses)
            if len(scores) != len(responses):
                raise LabError(
                    f"{row.where} has {len(responses)} responses, but ranks or rates {len(scores)}."
                )
            texts = [RESPONSE.value(one, one) for one in responses]
            self.notes["rows dropped for having one response"] += len(texts) < 2
            yield from self.by_score(row, list(zip(texts, scores, strict=True)))

    def ranking(self, row: Row, responses: list[Any]) -> tuple[str, Key, list[Any]]:
        """Whether they have a rating, a rank or an order; where that stands; and its values."""
        found = {}
        for at, kind in enumerate(("rating", "rank", "order"), 1):
            found[kind] = row.keys[at] or (), parsed(row.values[at])
            if found[kind][1] is None and kind != "order":  # each response may hold its own
                column = Column(USUAL_NAMES[kind])
                own = [column.value(one) for one in responses]
                holders = [r for r, v in zip(responses, own, strict=True) if v is not None]
                if holders and (key := column.key(holders[0])):
                    found[kind] = (*(row.keys[0] or ()), *key), own
        for kind in [kind for kind in found if self.mapping.given(kind)] or found:
            if isinstance(found[kind][1], list):
                return kind, *found[kind]
        options = " or ".join(map(self.mapping.option, found))
        raise LabError(f"{row.where} has no ranking. Name it with {options}.")

    def _scores(self, row: Row, responses: list[Any]) -> list[float]:
        name, key, values = self.ranking(row, responses)
        numbers = [number_of(value, row.where) for value in values]
        if name != "order":
            return numbers if name == "rating" else [-number for number in numbers]
        if not self.mapping.given("order") and plain_name(key[0]) == "ranking":
            raise LabError(
                f"{row.where}: a ranking could give each response's rank, or their numbers from "
                f"the best. Say which, with {self.mapping.option('rank', 'ranking')} or "
                f"{self.mapping.option('order', 'ranking')}."
            )
        if sorted(numbers) not in [[at + n for n in range(len(numbers))] for at in (0.0, 1.0)]:
            raise LabError(f"{row.where}: the order must number each response once, from 0 or 1.")
        return [-place for place in sorted(range(len(numbers)), key=numbers.__getitem__)]


class Rated(Layout):
    """One response a row, with a rating, a thumb or a rank, paired within each prompt."""

    options: ClassVar = {"responses", "rating", "rank"}

    def columns(self) -> list[Column]:
        self.sign = -1 if self.mapping.given("rank") else 1
        verdict = self.column("rank" if self.sign < 0 else "rating")
        return [self.column("responses", usual=USUAL_NAMES["response"]), verdict]

    def pairs(self, rows: Iterable[Row]) -> Iterator[Pair]:
        groups: dict[str, list[Row]] = {}
        for row in rows:
            if not self.has_prompt(row):
                option = self.mapping.option("prompt")
                raise LabError(f"{row.where} has no prompt to pair it by. Name it with {option}.")
            context = [value or None for value in row.values[SYSTEM:ANNOTATOR]]
            key = as_json([self.prompt(row), context, row.text(ANNOTATOR)])
            groups.setdefault(key, []).append(row)
        decided = False
        for group in groups.values():
            scored = [(r.values[0], self.sign * number_of(r.values[1], r.where)) for r in group]
            self.notes["rows dropped as the only response to their prompt"] += len(group) < 2
            decided |= len({score for _, score in scored if not math.isnan(score)}) > 1
            yield from (pair._replace(second=group[-1]) for pair in self.by_score(group[0], scored))
        if not decided:
            raise LabError(
                f"{row.where.rpartition(', ')[0]} rates single responses, but gives no pair: "
                "no prompt has two responses that one annotator rated differently."
            )


LAYOUTS: list[type[Layout]] = [Winner, Chosen, Scored, Rated, Ranked]


def layouts_for(mapping: Mapping) -> list[Layout]:
    """Those that take the options that were given."""
    given = {name for kind in LAYOUTS for name in kind.options if mapping.given(name)}
    kinds = [kind for kind in LAYOUTS if given <= kind.options]
    kinds = [Scored] if Scored in kinds and mapping.given("rating")[1:] else kinds
    if not kinds:
        raise LabError(
            "Name either chosen and rejected, or two responses and a winner, or responses and "
            f"their ratings or ranks, but not {' with '.join(sorted(given))}."
        )
    return [kind(mapping) for kind in kinds]


def _label_from_scores(a: float, b: float) -> float:
    return 0.5 if a == b else math.nan if math.isnan(a + b) else float(b > a)
