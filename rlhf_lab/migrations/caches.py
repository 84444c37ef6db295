"""Release 0.1's caches, which hold answers that users paid for. They are read, never written."""

import logging
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

log = logging.getLogger(__name__)


def read_old_cache(
    folder: Path, kind: str, digest: str, hashes: Iterable[bytes]
) -> dict[bytes, bytes]:
    """The values of those keys, given by their SHA-256, that the old cache has."""
    path = folder / f"{kind}-1" / f"{digest}.sqlite"
    found: dict[bytes, bytes] = {}
    try:
        if path.is_file():
            with closing(sqlite3.connect(path, timeout=60)) as database:
                for key in hashes:
                    found.update(database.execute("SELECT * FROM kept WHERE key = ?", [key]))
    except (OSError, sqlite3.Error) as error:
        log.warning(f"The cache {path} cannot be read ({error}).")
    if kind == "answers":  # 0.1 also kept empty answers, and the start of a model's thinking
        return {key: said for key, said in found.items() if said and b"<think>" not in said}
    return found
