"""Gymnasium's spaces on one side, the learner's arrays on the other."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.spec import MAX_CHOICES, Spec

Description = dict[str, Any]


def describe(space: spaces.Space) -> Description:
    """A space as plain values, which can be saved without pickling."""
    match space:
        case spaces.Box():
            return {"kind": "box", "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "multi", "n": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return describe(spaces.MultiDiscrete(np.full(space.shape, 2)))
        case spaces.Tuple():
            return {"kind": "tuple", "parts": [describe(part) for part in space.spaces]}
        case spaces.Dict():
            return {"kind": "dict", "parts": [[k, describe(v)] for k, v in space.spaces.items()]}
    raise LabError(
        f"{type(space).__name__} spaces are not supported. Wrap the environment so that it uses "
        "Box, Discrete, MultiDiscrete or MultiBinary spaces, or tuples or dicts of them."
    )


def rebuild(description: Description) -> spaces.Space:
    match description["kind"]:
        case "box":
            return spaces.Box(0, 1, tuple(description["shape"]), description["dtype"])
        case "discrete":
            return spaces.Discrete(description["n"], start=description["start"])
        case "multi":
            return spaces.MultiDiscrete(description["n"], start=description["start"])
        case "tuple":
            return spaces.Tuple(rebuild(part) for part in description["parts"])
    return spaces.Dict([(name, rebuild(part)) for name, part in description["parts"]])


def spec_for(
    obs: spaces.Space, action: spaces.Space, episode_steps: int, segment_steps: int
) -> Spec:
    if picture := _picture_within(describe(obs)):
        raise LabError(
            f"The observations hold a picture ({picture}) inside a Dict or Tuple, which would be "
            "flattened into thousands of inputs. Keep the picture alone, with Gymnasium's "
            "TransformObservation, or the other parts, with FilterObservation."
        )
    codec, box = Codec(describe(obs), describe(action)), isinstance(action, spaces.Box)
    low, high = (
        tuple(getattr(action, side).ravel().astype(float).tolist()) if box else ()
        for side in ("low", "high")
    )
    lengths = episode_steps, segment_steps
    return Spec(codec.obs_shape, codec.choices, low, high, *lengths, spaces=codec.descriptions)


class Codec:
    """Observations become float vectors or channels-first pictures; actions, vectors or indices."""

    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    def __init__(self, obs: Description, action: Description) -> None:
        self.descriptions = {"obs": obs, "action": action}
        self.obs_space, self.action_space = rebuild(obs), rebuild(action)
        self.plain = obs["kind"] == "box"
        shape, self.pixels = tuple(obs.get("shape", ())), _is_picture(obs)
        self.channels_last = self.pixels and len(shape) == 3 and shape[2] < shape[0]
        if self.channels_last:
            self.obs_shape = (shape[2], *shape[:2])
        else:
            self.obs_shape = (1, *shape)[-3:] if self.pixels else (spaces.flatdim(self.obs_space),)

        if action["kind"] in ("tuple", "dict"):
            raise LabError("Tuple and Dict action spaces are not supported: flatten the actions.")
        self.sizes = np.ravel(action.get("n", ())).astype(int).tolist()
        self.start = np.ravel(action.get("start", ())).astype(int)
        self.choices = math.prod(self.sizes) if self.sizes else 0
        if self.choices > MAX_CHOICES:
            raise LabError(
                f"{self.choices} discrete actions are too many; {MAX_CHOICES} is the most."
            )

    @classmethod
    def of(cls, spec: Spec) -> "Codec":
        """One that knows the actions' bounds too."""
        codec = cls(**spec.spaces)
        codec.bounds = (spec.low, spec.high) if spec.low else None
        return codec

    def observations(self, raw: Any) -> np.ndarray:
        """Encode a sequence of raw observations, or a dict of such, as vector environments give."""
        if isinstance(raw, Mapping):
            return self.flattened(raw)
        if not self.plain:
            return self.flattened(_batched(self.obs_space, raw))
        batch = np.array(raw, np.uint8 if self.pixels else np.float32)
        if batch.shape[1:] != self.obs_space.shape:
            lone = " Put a single one into a list." * (batch.shape == self.obs_space.shape)
            raise LabError(
                f"Expected observations of shape {self.obs_space.shape}, "
                f"but got {batch.shape[1:]}.{lone}"
            )
        if self.channels_last:
            batch = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        return batch.reshape(len(batch), *self.obs_shape)

    def flattened(self, batch: Any) -> np.ndarray:
        """[N, features], from an array of N observations, or a dict or tuple of such arrays."""
        with np.errstate(over="ignore"):
            return _flattened(self.obs_space, batch, "observations").astype(np.float32)

    def actions(self, raw: Any) -> np.ndarray:
        """Encode a sequence of raw actions."""
        batch = np.asarray(raw)
        size = math.prod(self.action_space.shape or ())
        if batch.ndim == 0 or batch.size != len(batch) * size:
            raise LabError(
                f"Expected actions of shape {self.action_space.shape}, but got {batch.shape[1:]}."
            )
        batch = batch.reshape(len(batch), size)
        if not self.choices:
            return batch.astype(np.float32)
        return action_indices(batch, self.sizes, self.start, "The actions", range(len(batch)))

    def raw_actions(self, actions: np.ndarray) -> np.ndarray:
        """Decode a batch of actions: each row is ready for `env.step`."""
        if len(self.sizes) == 1:
            actions = actions + self.start
        elif self.choices:
            actions = np.stack(np.unravel_index(actions, self.sizes), -1) + self.start
        elif np.issubdtype(self.action_space.dtype, np.integer):
            actions = actions.round()
        if self.bounds:  # in float64, since float32's nearest number to a bound may lie beyond it
            actions = np.clip(actions, *self.bounds)
        shape = (len(actions), *(self.action_space.shape or ()))
        return actions.reshape(shape).astype(self.action_space.dtype)


def action_indices(actions: np.ndarray, sizes: Any, start: Any, name: str, rows: Any) -> np.ndarray:
    """One index for each row of discrete choices."""
    chosen = _from_zero(actions, sizes, start, name, rows)
    return np.asarray(np.ravel_multi_index(tuple(chosen.astype(np.int64).T), sizes))


def _from_zero(values: np.ndarray, sizes: Any, start: Any, name: str, rows: Any) -> np.ndarray:
    chosen = values - start
    if (invalid := (chosen < 0) | (chosen >= sizes) | (chosen % 1 != 0)).any():
        step, part = np.argwhere(invalid)[0]
        raise LabError(
            f"{name} must be whole numbers from {start[part]} to {start[part] + sizes[part] - 1}, "
            f"but row {rows[step]} has {values[step, part]:g}."
        )
    return chosen


def _is_picture(space: Description) -> bool:
    shape = space.get("shape", ())
    return space.get("dtype") == "uint8" and len(shape) in (2, 3) and sorted(shape)[-2] >= 32


def _picture_within(space: Description) -> str | None:
    """The name of a part that is a picture, if there is one."""
    parts = space.get("parts", [])
    for name, part in parts if space["kind"] == "dict" else enumerate(parts):
        if _is_picture(part) or _picture_within(part):
            return repr(name)
    return None


def _batched(space: spaces.Space, each: Any) -> Any:
    """A sequence of dicts or tuples, as one dict or tuple of sequences."""
    try:
        if isinstance(space, spaces.Dict):
            return {key: _batched(part, [one[key] for one in each]) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return [_batched(part, [one[at] for one in each]) for at, part in enumerate(space)]
    except (KeyError, IndexError, TypeError) as error:
        raise LabError(f"Expected observations with the parts of {space}.") from error
    return each


def _flattened(space: spaces.Space, batch: Any, name: str) -> np.ndarray:
    """As `gymnasium.spaces.flatten` lays them out, for a whole batch at once."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        if isinstance(space, spaces.Dict):
            parts = [
                (part, _part(batch, key, name), f"{name}[{key!r}]") for key, part in space.items()
            ]
        else:
            parts = [(part, batch[at], f"{name}[{at}]") for at, part in enumerate(space)]
        flat = [_flattened(*part) for part in parts]
        if len({len(values) for values in flat}) > 1:
            raise LabError(f"The parts of the {name} differ in number: {list(map(len, flat))}.")
        return np.concatenate(flat, 1)
    if isinstance(batch, Mapping):
        raise LabError(f"Expected {name} as one array, not a dict.")
    values, size = np.asarray(batch), math.prod(space.shape or ())
    if values.ndim == 0 or values.size != len(values) * size:
        raise LabError(f"Expected {name} of shape [N, *{space.shape}], but got {values.shape}.")
    values = values.reshape(len(values), size)
    if isinstance(space, spaces.Box):
        return values
    sizes, start = (np.ravel(describe(space)[key]) for key in ("n", "start"))
    index = _from_zero(values, sizes, start, f"The {name}", range(len(values)))
    return np.concatenate([index[:, [at]] == np.arange(n) for at, n in enumerate(sizes)], 1)


def _part(batch: Any, key: str, name: str) -> Any:
    """A file names the parts of nested dicts by dotted paths."""
    if not isinstance(batch, Mapping):
        raise LabError(f"Expected {name} as a dict, with {key!r}.")
    if key in batch:
        return batch[key]
    if nested := {k.partition(".")[2]: v for k, v in batch.items() if k.startswith(f"{key}.")}:
        return nested
    raise LabError(f"The {name} have no {key!r}, only {', '.join(map(repr, batch))}.")
