"""The command line."""

import atexit
import gc
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig

from rlhf_lab.commands import parser
from rlhf_lab.core.errors import LabError
from rlhf_lab.run.config import CONF, Request, explain, plain
from rlhf_lab.run.console import messages
from rlhf_lab.run.launch import launch


def main() -> None:
    """`rlhf-lab`."""
    if sys.argv[1:2] == ["train"]:
        del sys.argv[1]
        train()
        return
    arguments = vars(parser().parse_args())
    with _short_errors(), messages():
        print(arguments.pop("command")(**arguments))


def train() -> None:
    """`python train.py` and `rlhf-lab train`."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us
    # PyTorch and W&B make a million lasting objects. Sweeping them again and again costs seconds.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.argv[:] = plain(sys.argv)
    overrides = [at for at, word in enumerate(sys.argv) if word.startswith("resume=")]
    if overrides and not {"-m", "--multirun", "resume=null"} & set(sys.argv):
        # The run has a folder already: keep Hydra from making another.
        sys.argv[overrides[0] : overrides[0]] = ["hydra.run.dir=.", "hydra.output_subdir=null"]
    with _short_errors():
        _job()


@hydra.main(version_base="1.3", config_path=str(CONF), config_name="config")
def _job(cfg: DictConfig) -> float | None:
    settings = cast(DictConfig, HydraConfig.get())
    folder = Path(settings.runtime.output_dir)
    try:
        return launch(Request.from_hydra(cfg, settings, str(folder))).score
    except LabError:
        # Hydra made a folder before the config could be refused. Leave alone any the user named.
        named = any(override.startswith("hydra.run.dir") for override in settings.overrides.hydra)
        if (
            not named
            and "num" not in settings.job
            and {path.name for path in folder.iterdir()} <= {".hydra", ".lock"}
        ):
            shutil.rmtree(folder / ".hydra", ignore_errors=True)
            (folder / ".lock").unlink(missing_ok=True)
            folder.rmdir()
        raise


@contextmanager
def _short_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interruption:
        sys.exit(getattr(interruption, "exit_status", 130))
    except HydraException as error:
        sys.exit(f"Error: {explain(error)}")
    except (LabError, OSError) as error:
        sys.exit(f"Error: {error}")
