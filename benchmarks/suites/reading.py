"""Memory and time to read made-up preferences of HH-RLHF's size and layout.

A row is two transcripts of about 900 characters that share all but their last turn. Every text is
distinct, which is the worst case. Each file is read by a fresh process.
"""

import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown

WORDS = "the a garden water early it\N{RIGHT SINGLE QUOTATION MARK}s prune winter why how think"


def write(path: Path, rows: int, seed: int) -> None:
    rng = random.Random(seed)
    prose = " ".join(rng.choices(WORDS.split(), k=100_000))

    def said(role: str, length: int, row: int) -> str:
        start = rng.randrange(len(prose) - length)
        return f"\n\n{role}: {row} {prose[start : start + length].strip()}"

    with path.open("w", encoding="utf-8") as file:
        for row in range(rows):
            turns = [("Human", 60), ("Assistant", 200)] * 2 + [("Human", 60)]
            opening = "".join(said(role, length, row) for role, length in turns)
            sides = {side: opening + said("Assistant", 240, row) for side in ("chosen", "rejected")}
            file.write(json.dumps(sides, ensure_ascii=False) + "\n")


def read(path: Path) -> tuple[int, float, float]:
    """The rows, CPU seconds, and the process's peak in GB, PyTorch included."""
    from rlhf_lab import Preferences

    start = time.process_time()
    rows = len(Preferences.load(path))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return rows, time.process_time() - start, peak / 1e9


def measure(count: int, seed: int) -> Measures:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "rows.jsonl"), count, seed)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            rows, seconds, peak = fresh.submit(read, path).result()
        sizes = {"file_gb": round(path.stat().st_size / 1e9, 2), "peak_gb": round(peak, 2)}
    return {"rows": rows, "cpu_seconds": round(seconds, 1)} | sizes


def cases(results: Results) -> Iterator[Case]:
    for count in 100_000, 1_000_000:
        yield Case(str(count), 0, partial(measure, count))


def cost(results: Results) -> str:
    rows = (
        [f"{run['rows']:,}", run["file_gb"], f"{run['cpu_seconds']:.0f}", run["peak_gb"]]
        for run in (results.one(case, 0) for case in results.cases)
    )
    return markdown(["Rows", "File, GB", "CPU seconds", "Peak GB, with PyTorch"], rows)


TABLES = [cost]
