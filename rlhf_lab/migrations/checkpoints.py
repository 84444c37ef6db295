"""Checkpoints name their entries after attributes, some of which have been renamed or added."""

from typing import Any

from rlhf_lab.core.nodes import select

FORMAT = 2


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


STEPS = {1: _from_format_1}


def _copy(state: dict[str, Any] | None, old: str, new: str) -> None:
    if state and old in state:
        state.setdefault(new, state[old])
