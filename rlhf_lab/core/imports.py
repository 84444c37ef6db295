"""Optional dependencies, and users' own modules."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from rlhf_lab.core.errors import LabError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra) from error


def missing_extra(what: str, extra: str) -> LabError:
    return LabError(
        f'{what} is not installed. Install it with: pip install "rlhf-lab[{extra}]"'
        f' (in a checkout: pip install -e ".[{extra}]")'
    )


def allow_local_modules() -> None:
    """An installed command does not see the working directory, where a user's module may lie."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
