"""How the runs under a folder stand, whatever state they are in."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlhf_lab.config.compose import Request
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.nodes import Config
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.migrations.configs import migrated_overrides
from rlhf_lab.sweeps import manifest
from rlhf_lab.sweeps.tuning import SEARCH, TEST, read_tuning

STATUSES = FINISHED, FAILED, UNFINISHED, MISSING, UNREADABLE = (
    "finished",
    "failed",
    "unfinished",
    "missing",
    "unreadable",
)
SIGNS_OF_A_RUN = {"run.yaml", "result.json", "metrics.jsonl", ".hydra"}
WHY_UNFINISHED = {
    "running": "It is still running, or was killed.",
    "interrupted": "It was stopped.",
}


@dataclass(frozen=True)
class Run:
    folder: Path
    status: str
    reason: str = ""  # why it has not finished
    config: Config | None = None
    overrides: tuple[str, ...] = ()
    result: dict[str, Any] = field(default_factory=dict)
    name: str = ""  # its folder, from the one in which it was found
    trial: bool = False  # whether it is of the search of `rlhf-lab tune`
    tuned: tuple[str, ...] = ()  # in the test that follows: the keys that were searched

    @property
    def given(self) -> dict[str, str]:
        pairs = (override.partition("=") for override in self.overrides)
        return {key.lstrip("+~"): value for key, _, value in pairs}


def find_runs(directory: Path) -> tuple[list[Run], list[str]]:
    """The runs under a folder or in its sweep's manifest, and the files that went unread."""
    found: dict[Path, Request | None] = {}
    notes = []
    for parent, folders, files in os.walk(directory.resolve()):
        here, planned = Path(parent), []
        if manifest.NAME in files:
            try:
                planned = manifest.read_manifest(here)
            except LabError as error:
                notes.append(str(error))
        elif SIGNS_OF_A_RUN & {*folders, *files}:
            found.setdefault(here, None)
            folders.clear()
        found |= dict.fromkeys(_numbered_jobs(here, folders)) | {job.folder: job for job in planned}
        folders[:] = [name for name in folders if not name.startswith(".") and name != "wandb"]
    stages = {sweep: _stage(sweep) for sweep in {path.parent for path in found}}
    runs = [read_run(path, found[path]) for path in sorted(found, key=natural_order)]
    names = (os.path.relpath(run.folder, directory.resolve()) for run in runs)
    return [
        replace(run, name=name, **stages[run.folder.parent])
        for run, name in zip(runs, names, strict=True)
    ], notes


def read_run(path: Path, planned: Request | None = None) -> Run:
    folder = RunFolder(path)
    config = planned.config if planned else None
    overrides = planned.overrides if planned else folder.read_overrides() or ()
    if not (folder.config.exists() or folder.result.exists()):
        return Run(path, MISSING, "It never started, or was removed.", config, overrides)
    try:
        config, result = folder.read_config(), folder.read_result()
    except (LabError, OSError) as error:
        return Run(path, UNREADABLE, first_line(error), config, overrides)
    overrides = migrated_overrides(overrides, config)  # Hydra's file of them states no format
    if result is None:
        reason = f"Its {folder.result.name} is {'damaged' if folder.result.exists() else 'absent'}."
        return Run(path, UNFINISHED, reason, config, overrides)
    if result.status not in (FINISHED, FAILED):
        reason = WHY_UNFINISHED.get(str(result.status), "Its status is unknown.")
        return Run(path, UNFINISHED, reason, config, overrides)
    return Run(path, result.status, str(result.error or ""), config, overrides, result)


def natural_order(name: object) -> list[tuple[str, int]]:
    """So that 2 comes before 10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", str(name))]


def _stage(sweep: Path) -> dict[str, Any]:
    if sweep.name not in (SEARCH, TEST) or (tuning := read_tuning(sweep.parent)) is None:
        return {}
    return {"trial": True} if sweep.name == SEARCH else {"tuned": tuning.keys}


def _numbered_jobs(sweep: Path, folders: list[str]) -> list[Path]:
    """Hydra counts its jobs from 0, so even without a manifest a gap is a missing one."""
    numbers = [int(name) for name in folders if name.isdecimal()]
    if (
        not numbers
        or not (sweep / "multirun.yaml").exists()
        or max(numbers) > 10 * len(numbers) + 9
    ):
        return []
    return [sweep / str(number) for number in range(max(numbers) + 1)]
