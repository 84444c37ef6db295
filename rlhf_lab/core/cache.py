"""Results that are slow to compute, kept on disk between runs."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import diskcache
from platformdirs import user_cache_path

from rlhf_lab.migrations.caches import read_old_caches

log = logging.getLogger(__name__)

FORMAT = 3
SETTINGS = {
    "size_limit": 10 * 2**30,  # for each kind, so that features never push out paid answers
    "eviction_policy": "least-recently-stored",  # reading then writes nothing
    "cull_limit": 0,  # the file shrinks only once a transaction is over
    "disk_min_file_size": 2**29,  # every value stays in the database
    # A write-ahead log and memory maps fail on the network drives of a cluster.
    "sqlite_journal_mode": "truncate",
    "sqlite_mmap_size": 0,
}


def cache_folder() -> Path:
    """Not under RLHF_LAB_DATA, which may be read-only."""
    return Path(os.environ.get("RLHF_LAB_CACHE") or user_cache_path("rlhf-lab")).expanduser()


def make_private(folder: Path) -> None:
    """Creates a folder of the cache, for its user alone. A root that they named keeps its mode."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    if not os.environ.get("RLHF_LAB_CACHE"):
        cache_folder().chmod(0o700)  # which also holds earlier formats


class Cache:
    """Bytes by text. Several runs may share one. If the disk fails it, it goes on in memory.

    Example:
        >>> Cache("shouts", maker="upper").get(["a"], lambda new: [k.upper().encode() for k in new])
        [b'A']

    Args:
        kind: Names its folder.
        maker: Everything but the key that a result depends on. Its `repr` must be stable.
    """

    def __init__(self, kind: str, maker: object) -> None:
        self.kind, self.digest = kind, hashlib.sha256(repr(maker).encode()).hexdigest()[:24]
        self.path: Path | None = cache_folder() / f"{kind}-{FORMAT}"
        self.memory: dict[str, bytes] = {}

    def get(
        self, keys: Sequence[str], compute: Callable[[list[str]], Iterable[bytes]], piece: int = 512
    ) -> list[bytes]:
        """Computes each missing key once, and saves after every `piece` of them."""
        found = self.find(keys, compute, piece)
        return [found[key] for key in keys]

    def find(
        self,
        keys: Sequence[str],
        compute: Callable[[list[str]], Iterable[bytes | None]],
        piece: int = 512,
    ) -> dict[str, bytes]:
        """As `get`, but `compute` may give None. That key is neither cached nor returned."""
        if missing := self._missing(keys):
            self.memory |= self.stored(missing)
            missing = self._missing(missing)
        for start in range(0, len(missing), piece):
            asked, found = missing[start : start + piece], {}
            try:
                for key, value in zip(asked, compute(asked), strict=True):
                    if value is not None:
                        found[key] = value
            finally:  # what was paid for before a failure is kept
                self.memory |= found
                self._save(found)
        return {key: self.memory[key] for key in keys if key in self.memory}

    def stored(self, keys: Sequence[str]) -> dict[str, bytes]:
        """Those that are on the disk."""
        hashes = {_hash(key): key for key in keys}
        found = read_old_caches(cache_folder(), self.kind, self.digest, hashes)
        if self.path is not None:
            with self._disk_errors():
                values = ((h, self._disk.get(self.digest.encode() + h)) for h in hashes)
                found |= {hashed: value for hashed, value in values if value is not None}
        return {hashes[hashed]: value for hashed, value in found.items()}

    def _missing(self, keys: Sequence[str]) -> list[str]:
        return [key for key in dict.fromkeys(keys) if key not in self.memory]

    def _save(self, found: dict[str, bytes]) -> None:
        if self.path is not None:
            with self._disk_errors():
                with self._disk.transact():
                    for key, value in found.items():
                        self._disk.set(self.digest.encode() + _hash(key), value)
                self._disk.cull()

    @cached_property
    def _disk(self) -> diskcache.Cache:
        assert self.path is not None
        make_private(self.path)
        return diskcache.Cache(self.path, disk=_NoPickle, **SETTINGS)

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            log.warning(
                f"The cache {self.path} cannot be used ({error}), so this run does without it."
            )
            self.path = None


class _NoPickle(diskcache.Disk):
    """A cache may be copied from elsewhere, so anything but plain bytes counts as missing."""

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes | None:
        return value if mode == diskcache.core.MODE_RAW and isinstance(value, bytes) else None


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
