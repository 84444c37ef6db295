"""One job of a sweep, in whichever process the launcher gives it."""

import functools
import itertools
import multiprocessing
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig

from rlhf_lab.config.compose import Request
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.terminal import say
from rlhf_lab.engine.launch import OtherRun, launch
from rlhf_lab.tracking.console import number


class JobFailed(Exception):
    """Its folder has the details."""


def run_job(cfg: DictConfig, hydra: DictConfig) -> float | None:
    """Returns the score, which is a search's objective. Only `sys.exit` stops the other jobs."""
    name = f"Job {hydra.job.num}"
    try:
        request = Request.from_hydra(cfg, hydra, hydra.runtime.output_dir)
    except LabError as error:
        sys.exit(f"Error: {error}")
    if pooled := multiprocessing.current_process().name != "MainProcess":
        _die_with_parent()
    try:
        with free_slot(Path(hydra.sweep.dir)) as slot:
            score = launch(replace(request, slot=slot, quiet=pooled)).score
    except OtherRun as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        _say(f"{name} failed: {first_line(error)}")
        raise JobFailed(first_line(error)) from None
    if pooled:
        _say(f"{name} finished" + ("." if score is None else f": {number(score)}"))
    return score


@contextmanager
def free_slot(sweep: Path) -> Iterator[int]:
    """The lowest number that no other job of this sweep holds on this machine."""
    for slot in itertools.count():
        lock = FileLock(sweep / ".slots" / f"{socket.gethostname()}-{slot}")
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    try:
        yield slot
    finally:
        lock.release()


def jobs_that_fit(threads: int | None, device: str = "cpu") -> int:
    """As many as the cores allow, and on GPUs one for each."""
    import torch
    from joblib import cpu_count  # it knows a container's limit

    jobs = max(1, cpu_count() // (threads if isinstance(threads, int) and threads > 0 else 1))
    if device == "cpu" or not torch.cuda.is_available():
        return jobs
    return min(jobs, torch.cuda.device_count() if device in ("auto", "cuda") else 1)


def search_seed(storage: str | None) -> int | None:
    """With a fixed seed, each command would add the same first trials to a stored study."""
    return 0 if storage is None else None


@functools.cache
def _die_with_parent() -> None:
    """Or a killed sweep's workers would train on, and lock their folders against the next."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    parent = multiprocessing.current_process()._parent_pid  # type: ignore[attr-defined]
    threading.Thread(target=watch, args=[parent], daemon=True).start()


def _say(line: str) -> None:
    with suppress(OSError):
        say(line)
