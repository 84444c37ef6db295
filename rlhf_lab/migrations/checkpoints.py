"""Checkpoints name their entries after attributes, some of which have been renamed or added."""

from typing import Any

import torch

from rlhf_lab.core.nodes import select
from rlhf_lab.core.rng import CPU
from rlhf_lab.core.table import Table

FORMAT = 3


def migrated(state: dict[str, Any], stored_format: int) -> dict[str, Any]:
    for old in range(stored_format, FORMAT):
        STEPS[old](state)
    return state


def _from_format_1(state: dict[str, Any]) -> None:
    """Old entries stay, since a user's copy of one of our classes may still read them."""
    loop = state["loop"]
    loop["ground_truth"] = loop["ledger"]
    _copy(loop["env"], "diary", "recorder")
    _copy(select(loop, "reward_model.trainer.denoiser"), "passes", "epochs")
    if "rates" in (denoiser := select(loop, "reward_model.trainer.denoiser") or {}):
        denoiser.setdefault("rate_intervals", None)
    if (trainer := select(loop, "reward_model.trainer")) is not None:
        trainer.setdefault("epochs", 0)
    if (feedback := select(loop, "reward_model.feedback")) is not None:
        feedback.setdefault("sampler", {})


def _from_format_2(state: dict[str, Any]) -> None:
    loop = state["loop"]
    if "replay" in loop:
        loop["replay"]["repeats"] = torch.zeros(0, dtype=torch.long)
    if "temperature_optimiser" in (algo := loop.get("algo", {})):  # SAC's
        algo.setdefault("reward_range", {"bounds": torch.full((2,), torch.nan)})
        algo.setdefault("progress", 0.0)
    if (store := select(loop, "reward_model.feedback.store")) is not None:
        store["with_endings"] = Table(CPU).state_dict()


STEPS = {1: _from_format_1, 2: _from_format_2}


def _copy(state: dict[str, Any] | None, old: str, new: str) -> None:
    if state and old in state:
        state.setdefault(new, state[old])
