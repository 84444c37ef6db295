"""The device and the threads that a run uses."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rlhf_lab.core.errors import LabError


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


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
