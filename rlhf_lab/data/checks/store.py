"""`checks.json`: every proposal and every answer, by the content of the item that it is about."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_text

FORMAT, NAME = 1, "checks.json"
KEY = r"[0-9a-f]{16}(?:-[0-9a-f]{16})?"
# A pair's two side ids, or a text's id. An item's own key has them in order.
Key = Annotated[str, Field(pattern=f"^{KEY}$")]
Winner = str | None  # a side's id or a class's name. None is a tie


class Answer(BaseModel):
    item: Key
    winner: Winner
    reviewer: str  # empty if the source names nobody
    time: AwareDatetime  # when it was given in a review, or first read from a table
    row: int | None = None  # where the item then stood
    picked: bool = False  # by the user, and so perhaps for being wrong
    in_review: bool = False  # and so blind, to a question that its reviewer did not choose
    withdrawn: bool = False


class Proposal(BaseModel):
    shown: Key  # with the sides as `to_check.csv` has them
    row: int
    chance: Annotated[float, Field(gt=0, le=1)]  # of being any one pick of its round
    votes: dict[str, float]  # for each winner, when it was drawn
    stamp: str = (
        ""  # of the data then, for a table to show without the store whether it has changed
    )

    @property
    def item(self) -> str:
        return in_order(self.shown)


class StoredRound(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    number: int
    time: AwareDatetime
    frame: bytes | None  # digests of the items that it was drawn from; None if they are not known
    from_table: bool = False  # more of its proposals may then follow
    known: list[Key]  # the items that were left out for being checked
    proposals: list[Proposal]


class Source(BaseModel):
    """What a table said when it was last read. Only what differs from that is a new answer."""

    digest: str = ""
    lines: dict[str, tuple[str, str]] = {}  # the item and the answer


class CheckStore(BaseModel):
    """Nothing is ever deleted from it: the latest answer stands."""

    format: int = FORMAT
    answers: list[Answer] = []
    rounds: list[StoredRound] = []
    sources: dict[str, Source] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            store = cls.model_validate_json((folder / NAME).read_bytes())
        except ValidationError as error:
            raise LabError(
                f"{folder / NAME} is damaged or has a newer format. Restore it, or upgrade. Or "
                "move it away, and the answers are read from all_checks.csv."
            ) from error
        if store.format > FORMAT:
            raise LabError(f"{folder / NAME} has a newer format than this version reads. Upgrade.")
        return store

    def write(self, folder: Path) -> None:
        write_text(folder / NAME, self.model_dump_json(indent=1) + "\n")

    def now(self) -> datetime:
        """Later than all that is stored, even if the clock has gone back."""
        tick = timedelta(microseconds=1)
        return max([datetime.now(UTC), *(one.time + tick for one in [*self.answers, *self.rounds])])  # type: ignore[attr-defined]

    def add(self, answers: list[Answer]) -> None:
        """One that is there already may since have been withdrawn."""
        held = {(one.item, one.reviewer, one.time): one for one in self.answers}
        for one in answers:
            held.setdefault((one.item, one.reviewer, one.time), one).withdrawn |= one.withdrawn
        self.answers = sorted(held.values(), key=lambda one: one.time)

    def merge(self, other: Self) -> None:
        self.add(other.answers)
        drawn = {(one.item, one.chance) for held in self.rounds for one in held.proposals}
        for new in other.rounds:
            if 2 * sum((one.item, one.chance) in drawn for one in new.proposals) <= len(
                new.proposals
            ):
                self.rounds.append(new)
        self.sources = other.sources | self.sources

    def histories(self) -> dict[str, list[Answer]]:
        """Each item's answers, oldest first, less those that were taken back."""
        found = defaultdict(list)
        for one in self.answers:
            if not one.withdrawn:
                found[one.item].append(one)
        return dict(found)

    def proposals(self) -> dict[str, tuple[StoredRound, Proposal]]:
        """By item, in order. One that was drawn twice has its first."""
        found: dict[str, tuple[StoredRound, Proposal]] = {}
        for held in self.rounds:
            for one in held.proposals:
                found.setdefault(one.item, (held, one))
        return found


def standing(history: list[Answer]) -> list[Answer]:
    """Each reviewer's latest. One with no name is a correction, which replaces all before it."""
    latest: dict[str, Answer] = {}
    for one in history:
        others = {name: x for name, x in latest.items() if name and one.reviewer}
        latest = others | {one.reviewer.casefold(): one}
    return list(latest.values())


def agreed(history: list[Answer]) -> list[Winner]:
    """The winner that most reviewers stand by, or several if they are split."""
    counts = Counter(one.winner for one in standing(history))
    return [winner for winner, count in counts.items() if count == max(counts.values())]


def first_two(history: list[Answer], unselective: set[str]) -> list[Answer]:
    """The first reviewer's answer and a second's, as they stood when the second came.

    Someone who picks what to look at again gives no measure of how often reviewers err.
    """
    first = history[0]
    for one in history[1:]:
        if one.reviewer.casefold() == first.reviewer.casefold() or not first.reviewer:
            first = one
        elif one.in_review or one.reviewer in unselective:
            return [first, one]
    return [first]


def in_order(shown: str) -> str:
    return "-".join(sorted(shown.split("-")))
