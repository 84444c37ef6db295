"""Gymnasium's spaces on one side, the learner's arrays on the other."""

import math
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
    codec, box = Codec(describe(obs), describe(action)), isinstance(action, spaces.Box)
    low, high = (
        tuple(getattr(action, side).ravel().astype(float).tolist()) if box else ()
        for side in ("low", "high")
    )
    lengths = episode_steps, segment_steps
    return Spec(codec.obs_shape, codec.choices, low, high, *lengths, spaces=codec.descriptions)


class Codec:
    """Observations become float vectors or channels-first pictures; actions, vectors or indices."""

    def __init__(self, obs: Description, action: Description) -> None:
        self.descriptions = {"obs": obs, "action": action}
        self.obs_space, self.action_space = rebuild(obs), rebuild(action)
        self.plain = obs["kind"] == "box"
        shape = tuple(obs.get("shape", ()))
        self.pixels = (
            obs.get("dtype") == "uint8" and len(shape) in (2, 3) and sorted(shape)[-2] >= 32
        )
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

    def observations(self, raw: Any) -> np.ndarray:
        """Encode a sequence of raw observations."""
        if not self.plain:
            return np.array([spaces.flatten(self.obs_space, one) for one in raw], np.float32)
        batch = np.array(raw, np.uint8 if self.pixels else np.float32)
        if batch.shape[1:] != self.obs_space.shape:
            raise LabError(
                f"Expected observations of shape {self.obs_space.shape}, but got {batch.shape[1:]}."
            )
        if self.channels_last:
            batch = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        return batch.reshape(len(batch), *self.obs_shape)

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
        index = batch - self.start
        if ((index < 0) | (index >= self.sizes) | (index % 1 != 0)).any():
            raise LabError(f"Some actions are not in the action space, {self.action_space}.")
        return np.asarray(np.ravel_multi_index(tuple(index.astype(np.int64).T), self.sizes))

    def raw_actions(self, actions: np.ndarray) -> np.ndarray:
        """Decode a batch of actions: each row is ready for `env.step`."""
        if len(self.sizes) == 1:
            actions = actions + self.start
        elif self.choices:
            actions = np.stack(np.unravel_index(actions, self.sizes), -1) + self.start
        elif np.issubdtype(self.action_space.dtype, np.integer):
            actions = actions.round()
        shape = (len(actions), *(self.action_space.shape or ()))
        return actions.reshape(shape).astype(self.action_space.dtype)
