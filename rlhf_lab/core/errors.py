"""Errors that a user can act on."""

from collections.abc import Sequence
from typing import Any

from rlhf_lab.core.terminal import printable

NOT_FINITE = (
    "An observation, action or reward is NaN or infinite. Unless the environment is at fault, "
    "training diverged: lower algo.lr."
)


class LabError(Exception):
    """Names a cause and its cure. The command line prints it without a traceback."""

    def __str__(self) -> str:
        return printable(super().__str__())


def first_line(error: BaseException) -> str:
    """Another library's error, cut to fit inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def check_shape(part: object, method: str, found: Any, shape: Sequence[int], meaning: str) -> None:
    """For what a user's own part returns."""
    if (actual := [*getattr(found, "shape", ())]) != [*shape]:
        name = f"{type(part).__name__}.{method}"
        raise LabError(f"{name} must return {meaning}, of shape {[*shape]}, not {actual}.")
