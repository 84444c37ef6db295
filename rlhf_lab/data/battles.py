"""Reading battles: verdicts on which of two models answered better, with or without the texts."""

import logging
import math
import os
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import limits
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.data.files.messages import parsed
from rlhf_lab.data.files.records import Record, plain_name
from rlhf_lab.data.files.sources import open_table
from rlhf_lab.data.files.tables import (
    Column,
    Row,
    as_object,
    cell_text,
    first_records,
    is_true,
    names_in,
)
from rlhf_lab.data.mapping import BattleMapping, names_a_side
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.data.preferences.layouts import ANNOTATOR, CHECKED, USUAL_NAMES, Winner
from rlhf_lab.data.preferences.text_tables import check_prompt
from rlhf_lab.data.preferences.texts import SPEC, Texts, numbered
from rlhf_lab.data.preferences.tools import tool_of
from rlhf_lab.data.preferences.votes import Votes
from rlhf_lab.text.chat import Content
from rlhf_lab.votes.items import content_id, distinct

log = logging.getLogger(__name__)

MODEL_NAMES = [
    [f"{kind}{side}" for kind in ("model_", "generator_", "model") for side in sides]
    for sides in ("a1", "b2")
]
BOTH_ORDERS = "g1_winner", "g2_winner"  # MT-Bench's. The second game showed model_2 first
MORE_LABELS = {"tie_(inconsistent)": 0.5, "error": math.nan}  # MT-Bench's
MODEL_A, MODEL_B, ID, QUESTION, TURN, WINNERS = range(2, 8)


@dataclass(frozen=True, eq=False, repr=False)
class Battles(TextPreferences):
    """A row without text has empty texts.

    Attributes:
        models: Their names, in order.
        model: [rows, 2], places in `models`.
        ids: [rows, 2], the `content_id` of each side. Rows with the same two are one battle.
        prompt: [rows], the same number for rows that share a prompt or an id.
        names: What the file calls battles. A row without an id has the first, which is empty.
        name: [rows], a place in `names`.
        order: For each vote: -1 if its judge saw a first, 1 if b, and 0 if it saw both orders.
    """

    models: list[str]
    model: np.ndarray
    ids: np.ndarray
    prompt: np.ndarray
    names: list[str]
    name: np.ndarray
    order: np.ndarray

    @cached_property
    def has_text(self) -> np.ndarray:
        """[rows]."""
        return self.parts[self.sides, 1].any(1)

    def identical(self, rows: np.ndarray) -> np.ndarray:
        """[rows]: both models wrote the same."""
        return self.has_text[rows] & np.equal(*self.sides[rows].T)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """[rows, 2], of the responses, in characters."""
        responses = self.parts[self.sides[rows], 1]
        unique, place = np.unique(responses, return_inverse=True)
        return np.array([len(self.texts[at]) for at in unique.tolist()])[place]

    def with_verdicts(self, judge: str, rows: np.ndarray, labels: np.ndarray) -> "Battles":
        """From a judge that was asked in both orders."""
        own = self.votes
        names = list(dict.fromkeys([*own.names, judge]))
        who, checked = np.full(len(rows), names.index(judge)), np.zeros(len(rows), bool)
        columns = np.r_[own.row, rows], np.r_[own.label, labels], np.r_[own.annotator, who]
        votes = Votes(*columns, names, np.r_[own.checked, checked])
        return replace(self, votes=votes, order=np.r_[self.order, 0 * rows])


class BattleVotes(FileVotes):
    """Its items are battles. Their checks do not depend on the verdicts, and need none."""

    file: Battles

    def __init__(self, file: Battles) -> None:
        super().__init__(file, file.ids)
        self.noun, self.shows_text = "battle", bool(file.has_text[self.rows].mean() >= 0.5)

    @property
    def tally(self) -> np.ndarray:
        return np.broadcast_to(1.0, (self.table.items, 2))

    @property
    def text_columns(self) -> list[str]:
        """Without texts, a checker needs the id to look them up, and the models for the sides."""
        return super().text_columns if self.shows_text else ["id", "model_a", "model_b"]

    def texts(self, row: int) -> list[str]:
        if self.shows_text:
            return super().texts(row)
        name = self.file.names[self.file.name[row]] or self.file.row(row)[0] or f"row {row}"
        return [name, *(self.file.models[at] for at in self.file.model[row])]


def read_battles(source: Any, mapping: BattleMapping) -> Battles:
    """`source` is anything that `open_table` takes. It logs what was read."""
    with limits.memory_for(source if isinstance(source, str | os.PathLike) else "The data"):
        battles = _Reader(source, mapping).battles()
    log.info(battles.reading)
    return battles


class _Layout(Winner):
    """Only the models are needed."""

    options: ClassVar = Winner.options | {"model_a", "model_b", "id"}

    def columns(self) -> list[Column]:
        option, given = self.mapping.option("winner"), self.mapping.given("winner")
        usual = Column([*USUAL_NAMES["winner"], "verdict"])
        winners = [Column([key], option) for key in given] or [usual]
        self.winners = range(WINNERS, WINNERS + len(winners))
        return [
            *(self.column(f"response_{side}", False) for side in "ab"),
            *(self.column(f"model_{s}", usual=n) for s, n in zip("ab", MODEL_NAMES, strict=True)),
            self.column("id", False, ["id", "battle_id"]),
            Column(["question_id", "prompt_id"]),
            Column(["turn"]),
            *winners,
        ]


class _Kind(NamedTuple):
    """What many rows have alike, so that it is worked out once."""

    where: str
    models: tuple[int, ...]
    judge: str
    checked: bool
    labels: list[str]


class _Reader:
    def __init__(self, source: Any, mapping: BattleMapping) -> None:
        self.mapping, self.layout = mapping, _Layout(mapping)
        self.table = open_table(source, self.layout.pick.fit, mapping.single("encoding"))
        sample = first_records(self.table)
        self.tool, columns = tool_of(sample), set(map(plain_name, names_in(sample)))
        self.both_orders = columns >= set(BOTH_ORDERS) and not mapping.given("winner")
        if self.both_orders:
            self.layout = _Layout(replace(mapping, winner=list(BOTH_ORDERS)))
        told = any(map(mapping.given, ("winner", "a_wins", "b_wins", "tie")))
        if {"generator_1", "preference"} <= columns and not told:
            self.mapping = replace(mapping, a_wins=1, b_wins=2, tie=0)  # as AlpacaEval has them
        self.layout.pick.check(self.table, sample := list(self._parts(sample)))
        if with_text := [one for one in sample if any(self.layout.pick(one).values[:2])]:
            check_prompt(self.layout, self.table, with_text)
        self.models: dict[str, tuple[int, str]] = {}  # by their names with no case
        self.judges: dict[str, str] = {}
        self.kinds: list[_Kind] = []
        self.names: dict[str, int] = {"": 0}
        self.cells = array("q")  # for each row: its line, kind, name, question and texts
        self.count = 0

    def battles(self) -> Battles:
        texts, parts, sides = numbered(self._contents())
        lines, kind, name, question, text = np.frombuffer(self.cells, np.int64).reshape(-1, 5).T
        limits.VOTES.check(len(kind) * len(self.layout.winners), self.table.name)
        spelled = [name for _, name in self.models.values()]
        place = np.argsort(sorted(range(len(spelled)), key=spelled.__getitem__))
        model = place[np.array([one.models for one in self.kinds])][kind]
        if not (model[:, 0] != model[:, 1]).any():
            raise LabError(f"{self.table.name} has no battle between two different models.")
        sides = _with_shared_texts(sides[text], parts, name, model)
        votes, order = self._votes(kind)
        names, models = list(self.names), sorted(spelled)
        ids = _side_ids(texts, parts[sides], names, name, models, model, votes)
        prompt = _linked(question, parts[sides[:, 0], 0])

        reading = self.layout.pick.reading(self.table, self.count)
        reading.used = [name for name in reading.used if name != "format"]
        reading.source += f" ({self.tool.name})" if self.tool else ""
        reading.notes.update(Counter(self.layout.notes) + Counter(votes.counts()))
        reading.notes["rows in which a model meets itself"] = int((np.diff(model) == 0).sum())
        own = models, model, ids, prompt, names, name.copy(), order
        return Battles(votes, sides, True, SPEC, reading, texts, parts, lines.copy(), None, *own)

    def _parts(self, records: Any) -> Iterator[Record]:
        for self.count, record in enumerate(records, 1):
            if self.tool is None:
                yield record
            else:
                parts = self.tool.parts(as_object(record), self.mapping)
                yield from (record._replace(fields=part.fields) for part in parts)

    def _contents(self) -> Iterator[Sequence[Content]]:
        """No texts, and then those of each row that has some. It fills in `cells`."""
        yield "", "", ""
        layout, names, texts = self.layout, self.names, 0
        kinds: dict[Any, int] = {}
        winners = slice(layout.winners.start, layout.winners.stop)
        prompts = slice(layout.prompts.start, layout.prompts.stop)
        for row in map(layout.pick, self._parts(self.table)):
            cells = row.values
            alike = (
                cells[MODEL_A],
                cells[MODEL_B],
                cells[ANNOTATOR],
                cells[CHECKED],
                *cells[winners],
            )
            try:
                kind = kinds.setdefault(alike, len(kinds))
            except TypeError:  # a list among them
                kind = kinds.setdefault(repr(alike), len(kinds))
            if kind == len(self.kinds):
                self.kinds.append(self._kind(row))
            name = question = names.setdefault(row.text(ID), len(names))
            if cells[QUESTION] is not None or cells[TURN] is not None:
                name, question = self._named(row)
            if has_text := cells[0] or cells[1] or any(cells[prompts]):
                texts += 1
                yield self._texts(row)
            self.cells.fromlist([row.line, kind, name, question, texts if has_text else 0])

    def _named(self, row: Row) -> list[int]:
        """The places in `names` of its battle and of its question, whose turns are battles."""
        name, question = row.text(ID) or row.text(QUESTION), row.text(QUESTION) or row.text(ID)
        if name and row.text(TURN):
            name = f"{name}, turn {row.text(TURN)}"
        return [self.names.setdefault(one, len(self.names)) for one in (name, question)]

    def _texts(self, row: Row) -> Sequence[Content]:
        if not (row.values[0] or row.values[1]):
            return self.layout.prompt(row), "", ""
        sides = self.layout.responses(row)
        if (turn := row.text(TURN)).isdecimal() and int(turn):
            sides = [_up_to(int(turn), side) for side in sides]
        return self.layout.pair(row, sides[0], sides[1], ())[1:4]

    def _kind(self, row: Row) -> _Kind:
        models = []
        for column in MODEL_A, MODEL_B:
            if not (name := row.text(column)):
                raise LabError(f"{row.where} has no {self.layout.name_of(row, column)}.")
            number, spelled = self.models.setdefault(_folded(name), (len(self.models), name))
            if name != spelled:
                self.layout.notes[f"{name!r} is taken for {spelled!r}. Models so joined"] = 1
            models.append(number)
        limits.MODELS.check(len(self.models), self.table.name)
        judge = parsed(row.values[ANNOTATOR])  # MT-Bench has the judge's prompt beside its name
        judge = judge[0] if isinstance(judge, list | tuple) and judge else row.values[ANNOTATOR]
        labels = [row.text(at) for at in self.layout.winners]
        who = cell_text(judge, row.where).strip()
        who = self.judges.setdefault(_folded(who), who)
        return _Kind(row.where, tuple(models), who, is_true(row.values[CHECKED]), labels)

    def _votes(self, kind: np.ndarray) -> tuple[Votes, np.ndarray]:
        """With the order in which each was shown the sides."""
        columns = [self.layout.pick.columns[at].names[0] for at in self.layout.winners]
        apart = len(columns) > 1 and not self.both_orders
        judges = [columns if apart else [one.judge] * len(columns) for one in self.kinds]
        names = {name: at for at, name in enumerate(sorted({n for own in judges for n in own}))}
        who = np.array([[names[name] for name in own] for own in judges])[kind].ravel()
        checked = np.array([one.checked for one in self.kinds])[kind].repeat(len(columns))
        rows, labels = np.arange(len(kind)).repeat(len(columns)), self._chances(columns)[kind]
        order = np.tile([-1, 1] if self.both_orders else [-1] * len(columns), len(kind))
        return Votes(rows, labels.ravel(), who, list(names), checked), order.astype(np.int8)

    def _chances(self, columns: list[str]) -> np.ndarray:
        """[kinds, columns]: that b is better. A label names a side, or one of the row's models."""
        wheres: dict[str, str] = {}
        for one in self.kinds:
            wheres |= {label: one.where for label in one.labels if label not in wheres}
        named = {x: self.models[_folded(x)][0] for x in wheres if _folded(x) in self.models}
        if named and all(map(names_a_side, named)):
            self.layout.notes["labels taken for a side, though a model has that name"] = len(named)
            named = {}
        known = {x: MORE_LABELS[plain_name(x)] for x in wheres if plain_name(x) in MORE_LABELS}
        rest = {x: where for x, where in wheres.items() if x not in known and x not in named}
        known |= self.mapping.meanings(rest, self.mapping.scale(rest, columns))

        def chance(label: str, one: _Kind) -> float:
            if label not in named:
                return known[label]
            if named[label] not in one.models:
                raise LabError(f"{one.where}: the winner {label!r} is neither of its two models.")
            return float(one.models.index(named[label]))

        return np.array([[chance(label, one) for label in one.labels] for one in self.kinds])


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _up_to(turn: int, side: Any) -> Any:
    """MT-Bench keeps the whole conversation beside a verdict on its first turn."""
    if not isinstance(messages := parsed(side), list):
        return side
    users = [at for at, x in enumerate(messages) if isinstance(x, dict) and x.get("role") == "user"]
    return messages[: users[turn]] if turn < len(users) else side


def _with_shared_texts(
    sides: np.ndarray, parts: np.ndarray, name: np.ndarray, model: np.ndarray
) -> np.ndarray:
    """A row with no responses gets those of another verdict on its battle."""
    told = parts[sides, 1].any(1)
    if told.all() or not told.any():
        return sides
    battle = distinct(name, *np.sort(model, 1).T)[1]
    source = np.full(battle.max() + 1, -1)
    source[battle[told]] = np.flatnonzero(told)
    rows = np.flatnonzero(~told & (name > 0) & (source[battle] >= 0))
    own = source[battle[rows]]
    sides[rows] = np.where(model[rows, :1] == model[own, :1], sides[own], sides[own, ::-1])
    return sides


def _side_ids(
    texts: Texts,
    parts: np.ndarray,
    names: list[str],
    name: np.ndarray,
    models: list[str],
    model: np.ndarray,
    votes: Votes,
) -> np.ndarray:
    """Of a model and its texts, and of the battle's id too unless it has a prompt and responses.

    A row with none of these is known only by all the rows up to it. So after an edit above it, its
    check is set aside, and never lands on another battle.
    """
    told, prompt = parts[..., 1].any(1), parts[:, 0, 0]
    name = name * ~(told & (prompt > 0))
    context = distinct(name, prompt)[1]
    first, same = distinct(context.repeat(2), parts[..., 1].ravel(), model.ravel())
    known = [one.encode(errors="surrogatepass") for one in models]
    columns = name[first // 2], prompt[first // 2], parts[..., 1].flat[first], model.flat[first]

    def plain(at: int) -> bytes:
        return texts[at].encode(errors="surrogatepass") if at else b""

    sides = (
        content_id(names[own].encode(errors="surrogatepass"), plain(asked), plain(said), known[by])
        for own, asked, said, by in zip(*(column.data for column in columns), strict=True)
    )
    ids, chain = np.fromiter(sides, np.int64, len(first))[same].reshape(-1, 2), 0
    labels = np.nan_to_num(votes.label[:: len(votes.label) // len(ids)], nan=-1)
    for row in np.flatnonzero(~told & (name == 0) & (prompt == 0)).tolist():
        chain = content_id(b"%d %d %d %g" % (chain, *ids[row].tolist(), labels[row]))
        ids[row] ^= chain
    return ids


def _linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The same number for rows that share either number, other than 0."""
    own = np.arange(len(first)) + first.max() + second.max() + 2
    left = np.where(first > 0, first, np.where(second > 0, second + first.max() + 1, own))
    right = np.where(second > 0, second + first.max() + 1, left)
    links = sparse.coo_array((np.ones(len(own), bool), (left, right)), (own[-1] + 1,) * 2)
    return connected_components(links, directed=False)[1][left]
