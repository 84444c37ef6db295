"""The device, the threads and the precision that a run uses."""

import ctypes
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from rlhf_lab.config.validate import RunSettings
from rlhf_lab.core.errors import LabError
from rlhf_lab.text import hub

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def pick_device(name: str, slot: int | None = None) -> torch.device:
    """Jobs in different slots take the GPUs in turn, unless one is named."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d*))?", name):
        raise LabError(f"device={name}: choose auto, cpu, cuda or cuda:N.")
    count = 0 if name == "cpu" else torch.cuda.device_count()
    if name in ("auto", "cuda") and slot is not None and count > 1 and torch.cuda.is_available():
        return torch.device("cuda", slot % count)
    if name in ("auto", "cpu"):
        return torch.device("cuda" if count and torch.cuda.is_available() else "cpu")
    if int(name.partition(":")[2] or 0) >= count:
        raise LabError(f"device={name}, but PyTorch finds {count} CUDA devices. Use device=auto.")
    return torch.device(name)


def keep_freed_memory() -> None:
    """glibc hands each freed batch back to the system, and the next then faults its pages in."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in (M_TRIM_THRESHOLD, 2**27), (M_MMAP_THRESHOLD, 2**25):
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Also rounds subnormal numbers to 0. Shrinking weights reach them, and they are slow."""
    before, flushed = torch.get_num_threads(), sys.float_info.min / 2 == 0
    torch.set_num_threads(count or before)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(flushed)


@contextmanager
def computing(settings: RunSettings) -> Iterator[None]:
    """The threads and the precision that a run asks for."""
    backends: tuple[Any, ...] = torch.backends.cuda.matmul, torch.backends.cudnn
    before = [backend.allow_tf32 for backend in backends]
    for backend in backends:
        backend.allow_tf32 = settings.tf32
    try:
        with threads(settings.threads), hub.in_bfloat16(settings.bfloat16):
            yield
    finally:
        for backend, allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = allowed
