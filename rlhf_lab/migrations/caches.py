"""Earlier formats of the cache, which hold answers that users paid for. They are only read."""

import logging
import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

log = logging.getLogger(__name__)

# By format: the database of one maker, and the query for one key.
PLACES = {
    1: ("{kind}-1/{digest}.sqlite", "SELECT key, value FROM kept WHERE key = ?"),
    2: ("{kind}-2/{digest}/cache.db", "SELECT key, value FROM Cache WHERE key = ? AND mode = 1"),
}


def read_old_caches(
    folder: Path, kind: str, digest: str, hashes: Collection[bytes]
) -> dict[bytes, bytes]:
    """The values of those keys, given by their SHA-256, that they have."""
    found: dict[bytes, bytes] = {}
    for version, (place, query) in PLACES.items():
        path = folder / place.format(kind=kind, digest=digest)
        try:
            if path.is_file():
                with closing(sqlite3.connect(path, timeout=60)) as database:
                    for key in hashes:
                        found.update(database.execute(query, [key]))
        except (OSError, sqlite3.Error) as error:
            log.warning(f"The cache {path} cannot be read ({error}).")
        if (kind, version) == ("answers", 1):  # it kept empty ones, and a model's cut-off thinking
            found = {key: text for key, text in found.items() if text and b"<think>" not in text}
    return found
