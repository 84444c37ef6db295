"""Preferences between segments of trajectories, from an `.npz` file."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import ELSEWHERE, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.actions import check_width, fit_actions, spec_of
from rlhf_lab.data.arrays import Arrays, finite_floats, open_arrays
from rlhf_lab.data.label_export import FORMAT
from rlhf_lab.data.votes import WINNERS, Preferences, Votes

NEEDED = "obs_a, obs_b, act_a, act_b and label"


@dataclass(frozen=True)
class TrajectoryPreferences(Preferences):
    pairs: Segments  # [rows, 2, step, ...]
    spec: Spec


def read_trajectory_preferences(path: Path, spec: Spec | None = None) -> TrajectoryPreferences:
    """Without a `spec` to hold the file to, it shows its own."""

    def without(rows: Collection[int]) -> bytes:
        with open_arrays(path, NEEDED, FORMAT) as arrays:
            return arrays.without(rows, len(votes.row))

    try:
        if not path.is_file():
            raise LabError("there is no such file.")
        with open_arrays(path, NEEDED, FORMAT) as arrays:
            votes = _votes(arrays)
            a, b = (_side(arrays, side, len(votes.row)) for side in "ab")
        obs, action, mask = map(_paired, ("obs", "act", "mask"), a, b)
        if obs.dtype != np.uint8 or obs.ndim != 6:  # all but pictures are flattened
            obs = finite_floats(obs.reshape(*mask.shape, -1), "obs_a or obs_b")
        elif obs.shape[-1] < obs.shape[-3]:  # channels last, as a camera gives them
            obs = np.ascontiguousarray(np.moveaxis(obs, -1, -3))
        floats = finite_floats(action.reshape(*mask.shape, -1), "act_a or act_b")
        spec = spec or spec_of(obs.shape[3:], action[mask])
        if spec.pixels and obs.shape[3:] != spec.obs_shape:
            raise LabError(f"obs_a must hold bytes, in pictures of shape {spec.obs_shape}.")
        check_width(obs, "obs_a", spec.obs_shape[-1])
        action = fit_actions(floats, spec, "act_a and act_b", mask)
    except LabError as error:
        raise LabError(f"{path}: {error}") from error
    ids = np.full(mask.shape[:2], ELSEWHERE)
    pairs = Segments(*map(torch.from_numpy, (obs, action, mask, ids)))
    return TrajectoryPreferences(votes, _numbered(obs, action, mask), True, without, pairs, spec)


def _votes(arrays: Arrays) -> Votes:
    label = arrays["label"].astype(float)
    if label.shape[1:] not in ((), (1,)) or not (label.ndim and label.size):
        raise LabError(f"label must have one number for each pair, not shape {label.shape}.")
    label = label.ravel()
    if (unknown := ~(np.isin(label, list(WINNERS)) | np.isnan(label))).any():
        raise LabError(
            f"row {unknown.argmax()} has the label {label[unknown][0]:g}. "
            "A label is 0 for a, 1 for b, or 0.5 for a tie."
        )
    names = [""] * len(label)
    if "annotator" in arrays:
        given = arrays.raw("annotator").ravel().tolist()
        names = [n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in given]
        if len(names) != len(label):
            raise LabError(f"there are {len(label)} labels but {len(names)} annotators.")
    return Votes.of(range(len(label)), label.tolist(), [name.strip() for name in names])


def _side(arrays: Arrays, side: str, count: int) -> tuple[np.ndarray, ...]:
    """Observations, actions and the mask. Masked steps may hold anything, and become zeros."""
    obs, action = arrays[f"obs_{side}"], arrays[f"act_{side}"]
    if obs.ndim < 3 or len(obs) != count or not obs.size:
        raise LabError(f"obs_{side} must be [{count} pairs, steps, features], not {obs.shape}.")
    mask = arrays[f"mask_{side}"] != 0 if f"mask_{side}" in arrays else np.ones(obs.shape[:2], bool)
    if action.shape[:2] != obs.shape[:2] or mask.shape != obs.shape[:2] or not action.size:
        raise LabError(
            f"obs_{side} has {count} pairs of {obs.shape[1]} steps, so act_{side} and mask_{side} "
            f"must too, but their shapes are {action.shape} and {mask.shape}."
        )
    if not mask.any(1).all():
        raise LabError(f"mask_{side} hides every step of row {mask.any(1).argmin()}.")
    obs[~mask], action[~mask] = 0, 0
    return obs, action, mask


def _paired(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.shape[2:] != b.shape[2:]:
        raise LabError(f"{name}_a has shape {a.shape}, but {name}_b has {b.shape}.")
    steps = max(a.shape[1], b.shape[1])
    both = np.zeros((len(a), 2, steps, *a.shape[2:]), np.result_type(a, b))
    both[:, 0, : a.shape[1]], both[:, 1, : b.shape[1]] = a, b
    return both


def _numbered(*arrays: np.ndarray) -> np.ndarray:
    numbers: dict[bytes, int] = {}
    flat = [array.reshape(2 * len(array), -1) for array in arrays]
    contents = (b"".join(part.tobytes() for part in parts) for parts in zip(*flat, strict=True))
    digests = (hashlib.sha256(content).digest() for content in contents)
    return np.reshape([numbers.setdefault(digest, len(numbers)) for digest in digests], (-1, 2))
