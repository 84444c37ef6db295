"""Trajectory preferences as an `.npz` file."""

from pathlib import Path

import numpy as np
import torch

from rlhf_lab.core.files import atomic_write
from rlhf_lab.core.records import Labels

FORMAT = 1


def write_preferences(path: Path, labels: Labels) -> None:
    """`label` is 0 where a is preferred, 1 where b is, and 0.5 for a tie."""
    labels = labels.to(torch.device("cpu"))
    items = labels.items
    arrays = {
        "format": np.array(FORMAT),
        "label": labels.target[:, 0, 1].numpy(),
        "annotator": labels.annotator.numpy(),
    }
    for name, values in ("obs", items.observations()), ("act", items.action), ("mask", items.mask):
        arrays[f"{name}_a"], arrays[f"{name}_b"] = values[:, 0].numpy(), values[:, 1].numpy()
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
