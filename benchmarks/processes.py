"""Measurements of whole processes, from start to exit."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ROOT
from benchmarks.store import Measures


def timed(words: Sequence[str | Path], variables: Mapping[str, str]) -> dict[str, float]:
    started = time.monotonic()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env={**os.environ, **variables})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, words))}")
    return {
        "wall": round(time.monotonic() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "megabytes": round(usage.ru_maxrss / 1024),
    }


def train(overrides: str, seed: int, code: Path = ROOT, folder: Path | None = None) -> Measures:
    """The numbers in a run's result.json, and its cost. `folder`, if given, keeps the run."""
    with TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        words = ["wandb.mode=offline", *overrides.split(), f"seed={seed}"]
        line = [sys.executable, str(code / "train.py"), *words, f"hydra.run.dir={folder}"]
        cost = timed(line, {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"})
        result = json.loads((folder / "result.json").read_text())
    numbers = {name: value for name, value in result.items() if type(value) in (int, float)}
    del numbers["seed"], numbers["format"]
    return {name: round(value, 4) for name, value in numbers.items()} | cost
