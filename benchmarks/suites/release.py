"""The main job on this checkout and on release 0.2. It needs a git clone.

The two take turns, each going first on every other seed, since a machine's speed drifts.
"""

import compileall
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import ROOT
from benchmarks.processes import train
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown

RELEASE = "d799bc9"
MAIN_JOB = "reward_model=rime algo=awr device=cpu"


def run(code: Path, seed: int) -> Measures:
    compileall.compile_dir(code / "rlhf_lab", quiet=1)  # so that neither pays for its bytecode
    return train(MAIN_JOB, seed, code)


def cases(results: Results) -> Iterator[Case]:
    with TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        turns = [("0.2", Path(released)), ("checkout", ROOT)]
        for seed in range(1, 11):
            for name, code in turns if seed % 2 else reversed(turns):
                yield Case(name, seed, partial(run, code))


def main_job(results: Results) -> str:
    def cells(case: str) -> list[object]:
        scores, seconds = results.values(case, "score"), results.values(case, "cpu_seconds")
        return [
            "Release 0.2" if case == "0.2" else "This release",
            len(scores),
            f"{median(scores):.0f} ({min(scores):.0f} to {max(scores):.0f})",
            f"{median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})",
            max(results.values(case, "megabytes")),
        ]

    header = ["Code", "Seeds", "Median score (range)", "Median CPU seconds (range)", "Peak MB"]
    return markdown(header, map(cells, sorted(results.cases)))


TABLES = [main_job]
