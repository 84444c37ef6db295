"""Runs named cases over seeds. Each run is a process of its own, timed from start to exit."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
COLUMNS = ("reward_correlation", "noise_rate_true", "noise_rate_estimated", "noise_auroc")

# Each case's overrides, and how many seeds it runs from 1 up. Tuning used 0, and 100 and above.
Cases = dict[str, tuple[str, int]]


def timed(words: Sequence[str | Path], variables: dict[str, str]) -> dict[str, float]:
    started = time.monotonic()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, words))}")
    cost = {"wall": time.monotonic() - started, "megabytes": usage.ru_maxrss / 1024}
    return cost | {"cpu_seconds": usage.ru_utime + usage.ru_stime}


def measure(overrides: str, seed: int, folder: Path, cache: Path | None) -> dict[str, Any]:
    record = folder.with_suffix(".json")
    if not record.exists():
        folder = folder.with_name(f"{folder.name}-{time.time_ns()}")  # a resumed run is no timing
        words = [
            *overrides.format(seed=seed).split(),
            f"seed={seed}",
            "wandb.mode=offline",
            f"hydra.run.dir={folder}",
        ]
        variables = {"RLHF_LAB_CACHE": str(cache or f"{folder}-cache")}
        cost = timed([sys.executable, ROOT / "train.py", *words], variables)
        result = json.loads((folder / "result.json").read_text())
        record.write_text(json.dumps(result | cost | {"folder": folder.name}))
    return json.loads(record.read_text())


def describe(name: str, runs: list[dict[str, Any]]) -> str:
    scores = [run["score"] for run in runs]
    lines = [f"{name}: median {median(scores):.4g} of {', '.join(f'{s:.4g}' for s in scores)}"]
    for key in COLUMNS:
        if all(run[key] is not None for run in runs):
            lines.append(f"  median {key} {median(run[key] for run in runs):.3f}")
    seconds, memory = [run["wall"] for run in runs], max(run["megabytes"] for run in runs)
    lines.append(f"  {median(seconds):.1f} s (at most {max(seconds):.1f}), at most {memory:.0f} MB")
    lines.append(f"  at most {max(run['cpu_seconds'] for run in runs):.0f} s of CPU time")
    return "\n".join(lines)


def main(cases: Cases, details: Callable[[Path], str] | None = None) -> None:
    """Finished runs are not repeated. `details` says more about one, given its folder."""
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--out", type=Path, default=ROOT / "outputs/benchmarks")
    parser.add_argument("--seeds", type=int, nargs="+", help="default: all of the case's")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - cases.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    for name in arguments.cases or cases:
        overrides, seeds = cases[name]
        folder = arguments.out.resolve() / name
        chosen = arguments.seeds or range(1, seeds + 1)
        # Each run starts with an empty cache, except that dialogues share their pre-trained models.
        cache = folder.with_name("cache") if "env=dialogue" in overrides else None
        runs = [measure(overrides, seed, folder / str(seed), cache) for seed in chosen]
        print(describe(name, runs), flush=True)
        for run in runs if details else []:
            print(
                f"  seed {run['seed']}: {details and details(folder / run['folder'])}", flush=True
            )
