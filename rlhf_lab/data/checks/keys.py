"""Between the store's keys, which hold for any file, and one file's items and choices."""

import hashlib
import json
from functools import cached_property

import numpy as np

from rlhf_lab.data.checks.store import Winner, in_order
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.votes.table import NO_SIDE


class Keys:
    def __init__(self, votes: FileVotes) -> None:
        self.votes, self.table = votes, votes.table
        self.voted = votes.tally.sum(1) > 0
        # One number for each item, so that a round can record a million of them.
        self.digests = (self.table.ids[:, 0] * 31 + self.table.ids[:, -1]).astype("<i8")

    def of_item(self, item: int) -> str:
        return key(self.table.ids[item].tolist())

    def of_row(self, row: int) -> str:
        """With the sides as the row has them."""
        return key(self.votes.ids[row].tolist())

    def item(self, shown: str) -> int | None:
        """None if the file does not have it."""
        return self._items.get(in_order(shown))

    def winners(self, shown: str) -> list[str]:
        """What each choice is stored as."""
        return shown.split("-") if self.table.pairs else self.votes.choices

    def choice(self, item: str, winner: Winner) -> int | None:
        """None for a class that the file does not have."""
        if winner is None:
            return NO_SIDE
        names = [name.casefold() for name in self.winners(item)]
        return names.index(winner.casefold()) if winner.casefold() in names else None

    def answer(self, shown: str, winner: Winner) -> str:
        """As a table that shows the sides in this order has it."""
        names = dict(zip(self.winners(shown), self.votes.choices, strict=True))
        return "tie" if winner is None else names.get(winner, winner)

    def tally(self, shown: str) -> dict[str, float]:
        """The votes for each winner. An item that is gone has none."""
        item = self.item(shown)
        counts = [] if item is None else self.votes.tally[item].tolist()
        return {
            name: n for name, n in zip(self.winners(in_order(shown)), counts, strict=False) if n
        }

    def stamp(self, shown: str) -> str:
        """A digest of the item's votes, which does not give them away, and the number of items."""
        votes = json.dumps([in_order(shown), self.tally(shown)], sort_keys=True)
        return f"{hashlib.sha256(votes.encode()).hexdigest()[:6]}.{self.voted.sum()}"

    def mask(self, keys: list[str]) -> np.ndarray:
        """[items]: whether it is among these."""
        return np.isin(
            range(self.table.items), [at for at in map(self.item, keys) if at is not None]
        )

    @cached_property
    def _items(self) -> dict[str, int]:
        return {key(ids): item for item, ids in enumerate(self.table.ids.tolist())}


def key(ids: list[int]) -> str:
    return "-".join(f"{one:016x}" for one in ids)
