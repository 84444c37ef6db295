"""`denoiser.pt`, in the checkpoints of the TRL trainers."""

from typing import Any

import torch


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    if saved.get("format version") == 1:
        if "odds" in (state := saved["state"]):  # `adaptive` made every correction in full
            state |= {"usual": 0.0, "kept": torch.ones(len(state["margins"])), "interval": None}
            state["fitted"] -= 1  # so that the interval is found at the end, if not before
        saved["format version"] = 2
    return saved
