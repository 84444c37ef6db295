"""The device, the threads and the precision that a run uses."""

import ctypes
import logging
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import torch

from rlhf_lab.config.validate import RunSettings
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.rng import CPU
from rlhf_lab.text import hub

log = logging.getLogger(__name__)

WHERE = "from pytorch.org/get-started"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def pick_device(name: str, slot: int | None = None) -> torch.device:
    """Jobs in different slots take the GPUs in turn, unless one is named."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d*))?", name):
        raise LabError(f"device={name}: choose auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return CPU
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    reason = None if count else _why_unused()
    if name == "auto" and not count:
        if reason:
            log.warning(f"This runs on the CPU. {reason} device=cpu hides this message.")
        return CPU
    if int(name.partition(":")[2] or 0) >= count:
        advice = reason or "Use device=auto."
        raise LabError(f"device={name}, but PyTorch finds {count} CUDA devices. {advice}")
    in_turn = ":" not in name and slot is not None and count > 1
    device = torch.device(
        f"cuda:{(slot or 0) % count}" if in_turn else name.replace("auto", "cuda")
    )
    check_kernels(device)
    return device


def _why_unused() -> str | None:
    """Why PyTorch finds no GPU on a machine that has NVIDIA's driver."""
    if not shutil.which("nvidia-smi") or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} was built without CUDA: install a CUDA build {WHERE}."
    return (
        f"PyTorch {torch.__version__} needs a GPU and a driver for CUDA {torch.version.cuda}, and "
        "nvidia-smi shows what you have: update the driver, or install a build for an older CUDA "
        f"{WHERE}."
    )


def check_kernels(device: torch.device) -> None:
    """PyTorch lists a GPU even if it has no code for it, and then fails at the first operation."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise LabError(f"{device} cannot be used: {first_line(error)}") from error
        major, minor = torch.cuda.get_device_capability(device)
        raise LabError(
            f"PyTorch {torch.__version__} cannot drive this {torch.cuda.get_device_name(device)} "
            f"(sm_{major}{minor}): it was built for {', '.join(torch.cuda.get_arch_list())}. "
            "Install a build for an older CUDA if the GPU is older, or else for a newer one, "
            f"{WHERE}. Or use device=cpu."
        ) from error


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
def deterministic() -> Iterator[None]:
    """An operation with no deterministic kernel is named in a warning, and still runs."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # read at the first matrix product
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """PyTorch has two sets of flags for it, and refuses to read the older while they disagree.

    So the newer are read, and both are written: other libraries still read the older.
    """
    matmul, cudnn = cast(tuple[Any, Any], (torch.backends.cuda.matmul, torch.backends.cudnn))
    operations = matmul, cudnn.conv, cudnn.rnn

    def write(precisions: list[str]) -> None:
        matmul.allow_tf32, cudnn.allow_tf32 = (own == "tf32" for own in precisions[:2])
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision

    before = [operation.fp32_precision for operation in operations]
    write(["tf32" if allowed else "ieee"] * len(operations))
    try:
        yield
    finally:
        write(before)


@contextmanager
def computing(settings: RunSettings) -> Iterator[None]:
    """The threads, the kernels and the precision that a run asks for."""
    kernels = deterministic() if settings.deterministic else nullcontext()
    with (
        tf32(settings.tf32),
        kernels,
        threads(settings.threads),
        hub.in_bfloat16(settings.bfloat16),
    ):
        yield
