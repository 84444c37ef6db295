"""Reinforcement learning from noisy feedback."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from rlhf_lab.core.terminal import PrintableLogs

if TYPE_CHECKING:
    from rlhf_lab.api import fit_reward, load_reward
    from rlhf_lab.auditing.command import audit
    from rlhf_lab.comparison.command import report
    from rlhf_lab.core.errors import LabError
    from rlhf_lab.data.preferences.base import Preferences
    from rlhf_lab.engine.launch import train
    from rlhf_lab.engine.saved import load_policy
    from rlhf_lab.integrations.gymnasium import LearnedRewardWrapper
    from rlhf_lab.ranking.command import rank

__all__ = [
    "LabError",
    "LearnedRewardWrapper",
    "Preferences",
    "audit",
    "fit_reward",
    "load_policy",
    "load_reward",
    "rank",
    "report",
    "train",
]

# Imported on first use, so that the command line does not wait for PyTorch.
_MODULES = {
    "LabError": "core.errors",
    "LearnedRewardWrapper": "integrations.gymnasium",
    "Preferences": "data.preferences.base",
    "audit": "auditing.command",
    "fit_reward": "api",
    "load_policy": "engine.saved",
    "load_reward": "api",
    "rank": "ranking.command",
    "report": "comparison.command",
    "train": "engine.launch",
}

logging.getLogger(__name__).addHandler(PrintableLogs())


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """For completion in an editor or a notebook, which would miss the lazy names."""
    return sorted({*globals(), *__all__})
