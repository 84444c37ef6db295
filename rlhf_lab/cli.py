"""The command line."""

import argparse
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

from rlhf_lab.core.errors import LabError
from rlhf_lab.run.config import CONF, Request, explain, plain
from rlhf_lab.run.launch import launch


def main() -> None:
    """`rlhf-lab`."""
    if sys.argv[1:2] == ["train"]:
        del sys.argv[1]
        train()
        return
    arguments = vars(_parser().parse_args())
    with _short_errors():
        if arguments.pop("command") == "chat":
            from rlhf_lab.run.chat import chat

            print(chat(**arguments))
        else:
            from rlhf_lab.run.rescore import rescore

            print(rescore(**arguments))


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
def _job(cfg: DictConfig) -> float:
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rlhf-lab", description="Reinforcement learning from noisy feedback."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="one run, or with -m a sweep; see rlhf-lab train --help")
    command = commands.add_parser("eval", help="score a saved run again")
    command.add_argument("run", type=Path, help="the run's folder")
    command.add_argument("--episodes", type=_count, help="default: as many as the run used")
    command.add_argument("--seed", type=int, help="picks the episodes; default: the run's seed")
    command.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    command.add_argument(
        "--video", type=Path, metavar="FILE", help="film one episode: .gif or .mp4"
    )
    command.add_argument(
        "--record", type=Path, metavar="FILE", help="save the episodes as demonstrations: .npz"
    )
    command = commands.add_parser("chat", help="talk with a dialogue policy")
    command.add_argument("run", type=Path, help="the run's folder")
    command.add_argument(
        "--self-play", type=_count, metavar="N", help="write N conversations with itself instead"
    )
    command.add_argument("--lines", type=_count, default=10, help="in each of those; default: 10")
    command.add_argument("--out", type=Path, metavar="FILE", help="default: RUN/self_play.csv")
    command.add_argument("--beams", type=_count, help="search with so many; default: sample")
    command.add_argument(
        "--select", choices=["priority", "length"], help="among the beams; default: priority"
    )
    command.add_argument("--seed", type=int, default=0, help="default: 0")
    command.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)
