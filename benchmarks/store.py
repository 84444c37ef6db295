"""What a suite has measured: a line of JSON for each case and seed, with its commit."""

import json
import platform
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from benchmarks import ROOT
from rlhf_lab.core.files import write_text

FOLDER = ROOT / "benchmarks/results"
# Committing a result, or a page that shows it, does not change the code that measures.
CODE = ".", ":!benchmarks/results", ":!docs", ":!tests", ":!*.md"

Measures = dict[str, Any]


class Result(NamedTuple):
    case: str
    seed: int
    commit: str  # for a result from before release 0.3, the commit that first recorded it
    processor: str | None  # None if it was not recorded
    measures: Measures


class NotMeasured(LookupError):
    """Raised for a result that a later case, or a table, depends on."""


class Results:
    def __init__(self, suite: str, folder: Path = FOLDER) -> None:
        self.path = folder / f"{suite}.jsonl"
        self.stored = self._read()

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(case for case, _ in self.stored))

    def of(self, case: str) -> dict[int, Measures]:
        """By seed, in order."""
        found = {seed: each.measures for (name, seed), each in self.stored.items() if name == case}
        return dict(sorted(found.items()))

    def one(self, case: str, seed: int) -> Measures:
        if (case, seed) not in self.stored:
            raise NotMeasured(f"{case}, seed {seed}")
        return self.stored[case, seed].measures

    def values(self, case: str, measure: str) -> list[Any]:
        return [measures[measure] for measures in self.of(case).values()]

    def add(self, result: Result) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):  # other processes may run other cases
            self.stored = self._read() | {(result.case, result.seed): result}
            lines = (json.dumps(each._asdict(), default=float) for each in self.stored.values())
            write_text(self.path, "".join(f"{line}\n" for line in lines))

    def _read(self) -> dict[tuple[str, int], Result]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        results = (Result(**json.loads(line)) for line in lines)
        return {(each.case, each.seed): each for each in results}


def commit() -> str:
    """The last one that changed the code, with `-dirty` if the checkout has changed it since."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", *words, "--", *CODE], cwd=ROOT, text=True)

    return git("log", "-1", "--format=%H")[:7] + ("-dirty" if git("status", "--porcelain") else "")


def processor() -> str:
    linux = Path("/proc/cpuinfo")  # where `platform` gives only the architecture
    lines = linux.read_text().splitlines() if linux.exists() else []
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(models, platform.processor())
