"""The command line."""

import atexit
import functools
import gc
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from rlhf_lab.commands import parser
from rlhf_lab.config.compose import CHOICES, PLUGINS, Request, explain, plain
from rlhf_lab.config.keys import CONF
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.terminal import printable, say
from rlhf_lab.engine import processes
from rlhf_lab.engine.launch import launch
from rlhf_lab.sweeps.sweep import Sweep
from rlhf_lab.sweeps.worker import jobs_that_fit, run_job, search_seed
from rlhf_lab.tracking.console import messages

USAGE = """Usage: rlhf-lab train [-m] [GROUP=OPTION ...] [KEY=VALUE ...]

Trains one run into outputs/, or with -m and comma-separated values, a sweep into multirun/.
resume=FOLDER continues a run. --hydra-help lists Hydra's own flags.
"""
ONE_PROCESS = "A sweep's jobs have one process each. Start it without accelerate."


def main() -> None:
    """`rlhf-lab`."""
    if sys.argv[1:2] == ["train"]:
        del sys.argv[1]
        train()
        return
    if sys.argv[1:2] == ["tune"]:
        _tune()
        return
    arguments = vars(parser().parse_args())
    with _short_errors(), messages():
        say(arguments.pop("command")(**arguments))


def train() -> None:
    """`python train.py` and `rlhf-lab train`."""
    if processes.count() > 1:
        _join_processes()
    with _short_errors():
        _run_hydra(sys.argv[1:])
    processes.tell(None)


def _tune() -> None:
    flags, words = parser().parse_known_args()
    arguments = vars(flags)
    with _short_errors():
        if processes.count() > 1:
            raise LabError(ONE_PROCESS)
        say(arguments.pop("command")(train=_run_hydra, words=words, **arguments))


def _run_hydra(words: list[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us
    _spare_the_collector()
    sys.argv[1:] = _with_tuned_plugins(plain(words))
    if asked := {"-h", "--help"} & set(sys.argv):  # Hydra's own help takes seconds
        say(_help(sys.argv))
        sys.argv[:] = [*(word for word in sys.argv if word not in asked), "--cfg", "job"]
    overrides = [at for at, word in enumerate(sys.argv) if word.startswith("resume=")]
    if overrides and not {"-m", "--multirun", "resume=null"} & set(sys.argv):
        # The run has a folder already: keep Hydra from making another.
        sys.argv[overrides[0] : overrides[0]] = ["hydra.run.dir=.", "hydra.output_subdir=null"]
    # joblib harmlessly renews a worker that grows, as by importing PyTorch after a skipped job.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    OmegaConf.register_new_resolver("jobs_that_fit", jobs_that_fit, replace=True)
    OmegaConf.register_new_resolver("search_seed", search_seed, replace=True)
    Sweep().oversee(hydra.main(str(CONF), "config", version_base="1.3")(_job))


def _join_processes() -> None:
    """Under `accelerate launch`. It returns only in the first process."""
    with _short_errors():
        processes.join()
        if not processes.rank() and {"-m", "--multirun"} & set(sys.argv):
            raise LabError(ONE_PROCESS)
        if processes.rank():
            from rlhf_lab.engine.chat.tuner import follow

            follow()


def _job(cfg: DictConfig) -> float | None:
    settings = cast(DictConfig, HydraConfig.get())
    if "num" in settings.job:
        _spare_the_collector()  # this may be another process
        return run_job(cfg, settings)
    folder = Path(settings.runtime.output_dir)
    try:
        return launch(Request.from_hydra(cfg, settings, str(folder))).score
    except LabError:
        # Hydra made a folder before the config could be refused. Leave alone any the user named.
        named = any(override.startswith("hydra.run.dir") for override in settings.overrides.hydra)
        if not named and {path.name for path in folder.iterdir()} <= {".hydra", ".lock"}:
            shutil.rmtree(folder)
        raise


@functools.cache
def _spare_the_collector() -> None:
    """PyTorch and W&B make a million lasting objects. Visiting them often costs seconds."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _with_tuned_plugins(words: list[str]) -> Iterator[str]:
    """A defaults list cannot see which launcher or sweeper was chosen, so it is told."""
    for word in words:
        if word.startswith(("hydra/launcher=", "hydra/sweeper=")):
            yield word.replace("/", "/tuned/", 1)
        yield word


def _help(words: list[str]) -> str:
    own = [Path(path) for flag, path in pairwise(words) if flag in ("--config-dir", "-cd")]
    lines = [USAGE]
    for group in sorted([*CHOICES, "experiment"]):
        options = {path.stem for folder in (CONF, *own) for path in folder.glob(f"{group}/*.yaml")}
        lines.append(f"{group}: {', '.join(sorted(options))}")
    plugins = ", ".join(f"hydra/{option.replace('/', '=')}" for option in PLUGINS)
    return "\n".join([*lines, f"With their extras: {plugins}", "", "Keys, as they stand:"])


@contextmanager
def _short_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interruption:
        sys.exit(getattr(interruption, "exit_status", 130))
    except HydraException as error:
        sys.exit(printable(f"Error: {explain(error)}"))
    except (LabError, OSError) as error:
        sys.exit(printable(f"Error: {error}"))
