"""The figures in docs/results.md: `python benchmarks/control.py [CASE ...]`.

Each run is a process of its own, timed from start to exit. Finished runs are not repeated.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PDEIL = "algo=ppo reward_model=pdeil reward_model.demonstrations=imitation_rollouts"

# Each case's overrides, and how many seeds it runs from 1 up. Tuning used 0, and 100 and above.
CASES = {
    "main": ("", 10),
    "main-constant": ("reward_model=constant", 5),
    "main-coin": ("noise_model.rate=0.5", 5),
    "main-true": ("reward_model=env", 5),
    "main-bradley-terry": ("reward_model=bradley_terry", 5),
    "ppo": ("algo=ppo", 10),
    "sac": ("algo=sac", 5),
    "reacher": ("env=reacher labels.budget=2000", 5),
    "reacher-published": ("env=reacher labels.budget=2000 reward_model.threshold_alpha=0.5", 5),
    "pdeil-pendulum": (f"{PDEIL}/pendulum_0/final.npz", 5),
    "pdeil-pendulum-constant": ("algo=ppo reward_model=constant", 5),
    "pdeil-cartpole": (f"env=cartpole {PDEIL}/cartpole_0/final.npz", 5),
    "pdeil-cartpole-constant": ("env=cartpole algo=ppo reward_model=constant", 5),
}
COLUMNS = ("reward_correlation", "noise_rate_true", "noise_rate_estimated", "noise_auroc")


def measure(overrides: str, seed: int, folder: Path) -> dict[str, Any]:
    record = folder.with_suffix(".json")
    if not record.exists():
        folder = folder.with_name(f"{folder.name}-{time.time_ns()}")  # a resumed run is no timing
        words = [
            *overrides.split(),
            f"seed={seed}",
            "wandb.mode=offline",
            f"hydra.run.dir={folder}",
        ]
        started = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, ROOT / "train.py", *words], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"This run failed: {' '.join(words)}")
        cost = {"wall": time.monotonic() - started, "megabytes": usage.ru_maxrss / 1024}
        record.write_text(json.dumps(json.loads((folder / "result.json").read_text()) | cost))
    return json.loads(record.read_text())


def describe(name: str, runs: list[dict[str, Any]]) -> str:
    scores = [run["score"] for run in runs]
    lines = [f"{name}: median {median(scores):.1f} of {', '.join(f'{s:.1f}' for s in scores)}"]
    for key in COLUMNS:
        if all(run[key] is not None for run in runs):
            lines.append(f"  median {key} {median(run[key] for run in runs):.3f}")
    seconds, memory = [run["wall"] for run in runs], max(run["megabytes"] for run in runs)
    lines.append(f"  {median(seconds):.1f} s (at most {max(seconds):.1f}), at most {memory:.0f} MB")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--out", type=Path, default=ROOT / "outputs/benchmarks")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    for name in arguments.cases or CASES:
        overrides, seeds = CASES[name]
        folder = arguments.out.resolve() / name
        runs = [measure(overrides, seed, folder / str(seed)) for seed in range(1, seeds + 1)]
        print(describe(name, runs), flush=True)


if __name__ == "__main__":
    main()
