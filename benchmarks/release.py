"""The main job beside release 0.1's: `python benchmarks/release.py [run] [sweep]`, in a git clone.

Whole processes, in CPU seconds. The releases take turns, since a machine's speed drifts.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from runs import ROOT, timed

RELEASE = "0ec2a7f"
SWEEP_SEEDS = 6


def train(code: Path, folder: Path, *words: str) -> tuple[float, list[float]]:
    """The CPU seconds, and each run's score."""
    place = f"hydra.{'sweep' if '-m' in words else 'run'}.dir={folder}"
    line = [sys.executable, f"{code}/train.py", *words, "device=cpu", "wandb.mode=offline", place]
    seconds = timed(line, {"PYTHONPATH": str(code)})["cpu_seconds"]
    results = sorted(folder.rglob("result.json"))
    return seconds, [round(json.loads(path.read_text())["score"]) for path in results]


def compare(name: str, old: Path, turns: list[list[str]]) -> None:
    ratios = []
    scores: dict[str, list[float]] = {"0.1": [], "now": []}
    for turn, words in enumerate(turns):
        seconds = {}
        for release, code in [("0.1", old), ("now", ROOT)][:: -1 if turn % 2 else 1]:
            with TemporaryDirectory() as folder:
                seconds[release], found = train(code, Path(folder), *words)
            scores[release] += found
        ratios.append(seconds["0.1"] / seconds["now"])
        print(f"  {' '.join(words)}: {seconds['0.1']:.1f} s, now {seconds['now']:.1f}", flush=True)
    print(f"{name}: {median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")
    for release, found in scores.items():
        print(f"  {release}: median score {median(found):.0f} of {found}", flush=True)


if __name__ == "__main__":
    seeds = [str(seed) for seed in range(1, 1 + 2 * SWEEP_SEEDS)]
    cases = {
        "run": [[f"seed={seed}"] for seed in seeds[:5]],
        "sweep": [["-m", f"seed={','.join(seeds[at::2])}"] for at in range(2)],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    chosen = parser.parse_args().cases or [*cases]
    if unknown := {*chosen} - {*cases}:
        parser.error(f"no such case: {', '.join(unknown)}")
    with TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", f"{old}/rlhf_lab"], check=True)
        for name in chosen:
            compare(name, Path(old), cases[name])
