"""Logged observations and actions, which pass through the same spaces as live ones.

Each function takes N steps. `rows` gives the row of the user's data that each step is in.
"""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.outliers import HUGE, tamed
from rlhf_lab.core.spec import MAX_CHOICES, Spec
from rlhf_lab.data.control.spaces import Codec, action_indices

log = logging.getLogger(__name__)

BLOCK = 2**22  # values that are checked at a time, since that takes several copies of them


def space_of(obs: Any) -> spaces.Space:
    """As far as observations, or a dict of them, show it."""
    if isinstance(obs, Mapping):
        return spaces.Dict({name: space_of(part) for name, part in obs.items()})
    if obs.dtype == np.uint8:
        return spaces.Box(0, 255, obs.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, obs.shape[1:])


def action_space_of(actions: np.ndarray, bounded: bool = False) -> spaces.Space:
    """Single integers count from 0. Others, if `bounded`, range as far as these do."""
    counted = actions.dtype.kind != "f" and actions.ndim == 1
    if counted and 0 <= actions.min() <= actions.max() < MAX_CHOICES:
        return spaces.Discrete(int(actions.max()) + 1)
    if not bounded:
        return spaces.Box(-np.inf, np.inf, actions.shape[1:] or (1,))
    actions = without_wild(_finite(actions, "actions", np.arange(len(actions)), quiet=True))
    return spaces.Box(actions.min(0), actions.max(0))


def encode_observations(
    obs: Any, spec: Spec, name: str, rows: np.ndarray, quiet: bool = False
) -> np.ndarray:
    """They are as the environment gives them, or else already flat, or pictures."""
    codec = Codec(**spec.spaces) if spec.spaces else None
    if codec and (not isinstance(obs, np.ndarray) or obs.shape[1:] == codec.obs_space.shape):
        if not codec.pixels:
            flat = codec.plain and isinstance(obs, np.ndarray)  # which need not be copied
            return _finite(obs if flat else codec.flattened(obs), name, rows, quiet)
        if getattr(obs, "dtype", None) == np.uint8:
            return codec.observations(obs)
    if not isinstance(obs, np.ndarray):
        raise LabError(f"{name} must be one array, as this environment's observations are.")
    if not spec.pixels:
        return _of_width(_finite(obs, name, rows, quiet), name, spec.obs_shape[0])
    if obs.ndim == 4 and obs.shape[-1] < obs.shape[-3]:  # channels last, as a camera gives them
        obs = np.moveaxis(obs, -1, -3)
    if obs.dtype != np.uint8 or obs.shape[1:] != spec.obs_shape:
        raise LabError(f"{name} must hold bytes, in pictures of shape {spec.obs_shape}.")
    return obs


def encode_actions(
    actions: np.ndarray, spec: Spec, name: str, rows: np.ndarray, encoded: bool = False
) -> np.ndarray:
    """[N, k] floats within the bounds, or [N] indices.

    Discrete ones are as `env.step` takes them, unless they are `encoded`, as in a run's own labels.
    """
    actions = _finite(actions, name, rows, quiet=bool(spec.choices))
    if not spec.choices:
        clipped = _of_width(actions, name, spec.action_size).clip(spec.low, spec.high)
        if (share := (clipped.astype(np.float32) != actions).mean()) > 0.05:
            log.warning(
                f"{share:.0%} of the file's actions are outside the environment's range and "
                "were clipped. Are they in its units?"
            )
        return clipped.astype(np.float32)
    sizes, start = [spec.choices], np.zeros(1, int)
    if spec.spaces and not encoded:
        codec = Codec(**spec.spaces)
        # One number for several choices, or a 0 where the first action is later, is an index.
        index = actions.shape[1] < len(codec.sizes) or actions.min() == 0 < codec.start.min()
        sizes, start = (sizes, start) if index else (codec.sizes, codec.start)
    return action_indices(_of_width(actions, name, len(sizes)), sizes, start, name, rows)


def without_wild(values: np.ndarray) -> np.ndarray:
    return tamed(torch.from_numpy(values)).numpy()


def _finite(values: np.ndarray, name: str, rows: np.ndarray, quiet: bool = False) -> np.ndarray:
    """[N, k] in float32. Unless it is `quiet`, it warns of wild values."""
    with np.errstate(over="ignore"):
        floats = values.reshape(len(values), math.prod(values.shape[1:]))
        floats = floats.astype(np.float32, copy=False)
    if (broken := ~np.isfinite(floats).all(1)).any():
        raise LabError(f"{name} has NaN or infinite values, first in row {rows[broken.argmax()]}.")
    wild, worst, width = 0, (0.0, ""), max(1, BLOCK // max(1, len(floats)))
    for start in range(0, floats.shape[1], width):
        block = np.ascontiguousarray(floats[:, start : start + width])
        usual = without_wild(block)
        if (huge := np.abs(usual) > HUGE).any():
            raise LabError(
                f"{name} has values as large as {usual[huge][0]:.3g}, first in row "
                f"{rows[huge.any(1).argmax()]}, which would overflow in training. Rescale them."
            )
        if count := np.count_nonzero(beyond := np.abs(block - usual)):
            step, column = np.unravel_index(beyond.argmax(), beyond.shape)
            example = (
                f"{block[step, column]:g} in row {rows[step]}, where feature {start + column} is "
                f"otherwise between {usual[:, column].min():.3g} and {usual[:, column].max():.3g}"
            )
            wild, worst = wild + int(count), max(worst, (float(beyond.max()), example))
    if wild and not quiet:
        log.warning(
            f"{name} has {worst[1]}. Is it a mistake? Such values ({wild:,} in all) are left out "
            "of the scaling."
        )
    return floats


def _of_width(values: np.ndarray, name: str, width: int) -> np.ndarray:
    if values.shape[-1] != width:
        raise LabError(f"{name} has width {values.shape[-1]}, but the space's width is {width}.")
    return values
