"""A sweep, in the process that launches it: checked at its start, and accounted for at its end."""

import json
import shlex
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, cast

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, open_dict
from omegaconf.errors import OmegaConfBaseException

from rlhf_lab.config.compose import Request, explain
from rlhf_lab.config.keys import as_override, for_hydra
from rlhf_lab.config.validate import check
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.terminal import say
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.launch import OtherRun, check_same_run
from rlhf_lab.engine.signals import interrupt
from rlhf_lab.sweeps.manifest import with_first_settings, write_manifest
from rlhf_lab.sweeps.status import FINISHED, STATUSES, Run, find_runs, read_run
from rlhf_lab.sweeps.worker import JobFailed
from rlhf_lab.tracking.console import number

LISTED = "hydra_plugins.rlhf_lab_listed.ListedSweeper"


class Sweep:
    """Hydra decides whether a command is a sweep. Until it says so, this does nothing."""

    current: ClassVar["Sweep | None"] = None

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.jobs: list[Request] = []
        self.held = ExitStack()
        self.by_itself = True  # False for a stage of `tune`

    def oversee(self, run_hydra: Callable[[], None]) -> None:
        Sweep.current, failed, stopped = self, None, None
        with self.held:
            try:
                run_hydra()
            except JobFailed as error:  # the first, once all have run
                failed = f"A job failed: {error}"
            except Exception as error:
                if self.folder is None or isinstance(error, HydraException):
                    raise
                stopped = f"The sweep stopped early. {type(error).__name__}: {first_line(error)}"
            except KeyboardInterrupt:
                self._account()
                raise
            unfinished = self._account()
        if problem := stopped or unfinished or failed:
            raise LabError(problem)

    def begin(self, master: DictConfig) -> None:
        """Refuses a folder that holds other runs, before Hydra writes into it."""
        # First, since jobs share the time in its name only once that has been resolved.
        folder = Path(master.hydra.sweep.dir).resolve()
        self.jobs, self.by_itself = _jobs(master), master.hydra.sweeper._target_ != LISTED
        for job in self.jobs:
            try:
                if job.config.get("resume") is None:
                    check_same_run(job.config, RunFolder(job.folder))
            except OtherRun:
                raise
            except LabError:
                pass  # a damaged folder fails its own job, not the others
        self.held.enter_context(RunFolder(folder).locked())
        if self.jobs:
            self.jobs = with_first_settings(folder, self.jobs)
            write_manifest(folder, self.jobs)
        self.held.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, interrupt))
        self.folder = folder
        count = f" {len(self.jobs):,} jobs" if len(self.jobs) > 1 else ""
        say(f"Sweeping{count} into {folder}")
        _foresee_refusal(self.jobs)

    def _account(self) -> str | None:
        """Prints the table, and returns what is amiss."""
        if self.folder is None:
            return None
        runs = [read_run(job.folder, job) for job in self.jobs] or find_runs(self.folder)[0]
        counts, place = Counter(run.status for run in runs), shlex.quote(str(self.folder))
        lines = ["", *_table(runs, self.folder), ""]
        lines.append(", ".join(f"{counts[s]} {s}" for s in STATUSES if counts[s]) or "No job ran")
        left = len(runs) - counts[FINISHED]
        if self.by_itself:
            lines[-1] += f". For plots and tables: rlhf-lab report {place}"
        if left and self.by_itself:
            again = as_override("hydra.sweep.dir", self.folder)
            lines.append(f"To finish the rest, repeat the command with {again}")
        with suppress(OSError):
            say("\n".join(lines))
        if left:
            return (
                f"{left} of {len(runs)} jobs did not finish. Any traceback is in their train.log."
            )
        return None


class SweepStart(Callback):
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        # Hydra would turn an exception into a warning, and go on.
        try:
            if Sweep.current is not None:
                Sweep.current.begin(config)
        except HydraException as error:
            sys.exit(f"Error: {explain(error)}")
        except (LabError, OSError) as error:
            sys.exit(f"Error: {error}")


def listed_jobs(file: Path, folder: Path) -> list[str]:
    """The words that sweep into this folder over the jobs in a JSON file."""
    sweeper = f"hydra.sweeper._target_={LISTED}", f"+hydra.sweeper.jobs={for_hydra(file)}"
    return ["-m", *sweeper, f"hydra.sweep.dir={for_hydra(folder)}"]


def choices(one: Override) -> list[str]:
    """An override for each of its values."""
    swept = one.is_sweep_override()
    values = one.sweep_string_iterator() if swept else [one.get_value_element_as_str()]
    return [f"{one.get_key_element()}={value}" for value in values]


def _planned(master: DictConfig) -> Iterable[Sequence[str]]:
    """Each job's overrides. A search chooses its jobs as it goes, and has none yet."""
    sweeper = master.hydra.sweeper
    if sweeper._target_ == LISTED:
        return json.loads(Path(sweeper.jobs).read_bytes())
    if not sweeper._target_.endswith("BasicSweeper"):
        return []
    words = [f"{key}={values}" for key, values in (sweeper.params or {}).items()]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    parsed = parser.parse_overrides([*words, *master.hydra.overrides.task])
    if any(one.is_sweep_override() and not one.is_discrete_sweep() for one in parsed):
        return []  # the sweeper refuses an interval
    return product(*{one.get_key_element(): choices(one) for one in parsed}.values())


def _jobs(master: DictConfig) -> list[Request]:
    """As Hydra will compose them."""
    loader, jobs = GlobalHydra.instance().config_loader(), []
    for count, overrides in enumerate(_planned(master)):
        cfg = loader.load_sweep_config(master, list(overrides))
        settings = cast(DictConfig, cfg.hydra)
        with open_dict(settings):
            settings.job.num = count
        try:
            folder = Path(settings.sweep.dir, str(settings.sweep.subdir))
        except OmegaConfBaseException:  # named after something that only the launcher knows
            return []
        job = Request.from_composed(cfg, str(folder))
        resumed = job.config.get("resume")
        jobs.append(job if resumed is None else replace(job, folder=RunFolder(str(resumed)).path))
    return jobs


def _foresee_refusal(jobs: Sequence[Request]) -> None:
    """So that a mistyped value is seen before the jobs ahead of it have run."""
    for job in jobs:
        try:
            check(job.config)
        except LabError as error:
            say(f"Warning: job {job.folder.name} will be refused. {error}")
            return


def _table(runs: Sequence[Run], sweep: Path) -> list[str]:
    given = [run.given for run in runs]
    keys = list(dict.fromkeys(key for one in given for key in one))
    keys = [key for key in keys if len({one.get(key) for one in given}) > 1]
    rows = [["job", *keys, "status", "score, or why there is none"]]
    for run, one in zip(runs, given, strict=True):
        score = run.result.get("score")
        name = run.folder.relative_to(sweep) if run.folder.is_relative_to(sweep) else run.folder
        outcome = run.reason if score is None else number(score)
        if part := run.result.get("failed_part"):
            outcome += f"  (a likely fault in the {part}: see its train.log)"
        rows.append([str(name), *(one.get(key, "") for key in keys), run.status, outcome])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
