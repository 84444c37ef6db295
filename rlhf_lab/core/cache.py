"""Results that are slow to compute, kept on disk between runs."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

log = logging.getLogger(__name__)

FORMAT = 1


def cache_folder() -> Path:
    """Not under RLHF_LAB_DATA, which may be read-only."""
    return Path(os.environ.get("RLHF_LAB_CACHE") or user_cache_path("rlhf-lab")).expanduser()


class Cache:
    """Bytes by text. `maker` must name everything else that the results depend on.

    Several runs may share one. If the disk fails it, it goes on in memory.
    """

    def __init__(self, kind: str, maker: object) -> None:
        digest = hashlib.sha256(repr(maker).encode()).hexdigest()[:24]
        self.path: Path | None = cache_folder() / f"{kind}-{FORMAT}" / f"{digest}.sqlite"
        self.memory: dict[str, bytes] = {}

    def get(
        self, keys: Sequence[str], compute: Callable[[list[str]], Iterable[bytes]], piece: int = 512
    ) -> list[bytes]:
        """Computes each missing key once, and saves after every `piece` of them."""
        if missing := self._missing(keys):
            with self._database() as database:
                for key in missing:
                    query = database.execute("SELECT value FROM kept WHERE key = ?", [_hash(key)])
                    self.memory.update((key, value) for (value,) in query)
            missing = self._missing(missing)
        for start in range(0, len(missing), piece):
            asked, found = missing[start : start + piece], {}
            try:
                for key, value in zip(asked, compute(asked), strict=True):
                    found[key] = value
            finally:  # what was paid for before a failure is kept
                self.memory |= found
                with self._database() as database:
                    rows = [(_hash(key), value) for key, value in found.items()]
                    database.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?)", rows)
        return [self.memory[key] for key in keys]

    def _missing(self, keys: Sequence[str]) -> list[str]:
        return [key for key in dict.fromkeys(keys) if key not in self.memory]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._open()
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
            database = self._open()
        try:
            with closing(database), database:
                yield database
        except sqlite3.Error as error:
            self._give_up(error)

    def _open(self) -> sqlite3.Connection:
        if self.path is not None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path or ":memory:", timeout=60)
        database.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB)")
        return database

    def _give_up(self, error: Exception) -> None:
        log.warning(f"The cache {self.path} cannot be used ({error}), so this run does without it.")
        self.path = None


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
