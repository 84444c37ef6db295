"""Steps a Gymnasium `VectorEnv` for training. Tensors stay tensors, on the run's device."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from torch import Tensor

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.errors import NOT_FINITE, LabError
from rlhf_lab.core.records import TensorOutcome
from rlhf_lab.core.spec import Spec
from rlhf_lab.core.state import State, Stateful
from rlhf_lab.data.control.spaces import Codec

FINAL_OBS = "final_obs", "final_observation"  # Gymnasium's key, and its name before version 1


class Lockstep:
    """Whichever way the environment resets, every step that it reports really happened.

    By Gymnasium's default, the step after an episode's end only resets. Gymnasium's own vector
    classes can be reset at once instead. With any other, the replay still needs a step from every
    environment, so it gets the last one over again, marked as `repeated` and never learned from.
    """

    def __init__(
        self,
        envs: VectorEnv,
        spec: Spec,
        device: torch.device,
        blamed: Callable[[], AbstractContextManager] = nullcontext,
    ) -> None:
        self.envs, self.device, self.blamed = envs, device, blamed
        self.codec, self.actions = Codec.of(spec), ActionSpace(spec).to(device)
        self.mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if self.mode == AutoresetMode.NEXT_STEP and type(envs) in (SyncVectorEnv, AsyncVectorEnv):
            self.mode = AutoresetMode.DISABLED

    def reset(self, seed: int) -> None:
        with self.blamed():
            raw, _ = self.envs.reset(seed=seed)
        self.home = device_of(raw)  # None for NumPy's arrays
        self.last: TensorOutcome | None = None
        self.obs = self._encode(raw)

    def step(self, action: Tensor) -> TensorOutcome:
        with self.blamed():
            raw, reward, *endings, self.info = self.envs.step(self._decode(action))
        obs, (terminated, truncated) = self._encode(raw), (self._own(e).bool() for e in endings)
        outcome = TensorOutcome(obs, self._own(reward).flatten(), terminated, truncated)
        ended = terminated | truncated
        if self.mode == AutoresetMode.SAME_STEP:
            outcome = replace(outcome, next_obs=self._final_obs(obs, ended))
        elif self.mode == AutoresetMode.NEXT_STEP:
            outcome = self._repeat_last(replace(outcome, action=action))
            obs = _where(ended, self.obs, obs)
            self.last, self.resetting = outcome, ended
        elif ended.any():
            mask = ended.cpu().numpy() if self.home is None else ended.to(self.home)
            obs = self._encode(self.envs.reset(options={"reset_mask": mask})[0])
        self.obs = obs
        return outcome

    def state_dict(self) -> State:
        """Empty for an environment that cannot save itself."""
        if not isinstance(self.envs, Stateful) or self.mode == AutoresetMode.NEXT_STEP:
            return {}
        return {"envs": self.envs.state_dict(), "obs": self.obs}

    def restore(self, state: State) -> bool:
        if state:
            assert isinstance(self.envs, Stateful)
            self.envs.load_state_dict(state["envs"])
            self.obs = state["obs"].to(self.device)
        return bool(state)

    def _repeat_last(self, outcome: TensorOutcome) -> TensorOutcome:
        if self.last is None:
            return replace(outcome, repeated=torch.zeros_like(outcome.terminated))
        now = {name: value for name, value in vars(outcome).items() if value is not None}
        mixed = {name: _where(self.resetting, getattr(self.last, name), now[name]) for name in now}
        return TensorOutcome(**mixed, repeated=self.resetting)

    def _final_obs(self, obs: Tensor, ended: Tensor) -> Tensor:
        final = next((self.info[key] for key in FINAL_OBS if key in self.info), None)
        if final is None:
            if ended.any():
                raise LabError("The environment resets in the same step, but gives no final_obs.")
            return obs
        if not (isinstance(final, np.ndarray) and final.dtype == object):
            return _where(ended, self._encode(final), obs)
        obs = obs.clone()  # Gymnasium's own give None for each episode that goes on
        obs[ended] = self._own(self.codec.observations(list(final[ended.cpu().numpy()])))
        return obs

    def _encode(self, raw: Any) -> Tensor:
        if self.home is None:
            encode = self.codec.observations if self.codec.plain else self.codec.flattened
            return self._own(encode(raw))
        if not self.codec.pixels:
            return torch.cat(_parts(self.codec.obs_space, raw), 1).to(self.device)
        pictures = raw.permute(0, 3, 1, 2) if self.codec.channels_last else raw
        return self._own(pictures).reshape(len(raw), *self.codec.obs_shape)

    def _decode(self, action: Tensor) -> Any:
        action, sizes = self.actions.clip(action), self.codec.sizes
        if self.home is None:
            on_host = action.cpu().numpy()
            if not np.isfinite(on_host).all():  # free here; tensors wait for the rollout's check
                raise LabError(NOT_FINITE)
            return self.codec.raw_actions(on_host)
        if sizes:
            digits = torch.unravel_index(action, sizes) if len(sizes) > 1 else [action]
            starts = self.codec.start.tolist()
            action = torch.stack([d + start for d, start in zip(digits, starts, strict=True)], 1)
        return action.reshape(len(action), *(self.codec.action_space.shape or ())).to(self.home)

    def _own(self, values: Any) -> Tensor:
        """A copy, since an environment may write its next step into the same memory."""
        values = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
        return values.to(self.device, copy=True)


def _where(rows: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    return torch.where(rows.view(-1, *[1] * (other.ndim - 1)), chosen, other)


def device_of(raw: Any) -> torch.device | None:
    while isinstance(raw, Mapping | tuple):
        raw = next(iter(raw.values() if isinstance(raw, Mapping) else raw))
    return raw.device if isinstance(raw, Tensor) else None


def _parts(space: spaces.Space, batch: Any) -> list[Tensor]:
    """Each [N, features], laid out as `Codec` does for arrays."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [flat for key, part in named for flat in _parts(part, batch[key])]
    values = batch.reshape(len(batch), -1)
    if isinstance(space, spaces.Box):
        return [values.float()]
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    columns = zip(values.T, sizes, np.ravel(space.start).tolist(), strict=True)
    return [
        (column[:, None] == torch.arange(start, start + size, device=values.device)).float()
        for column, size, start in columns
    ]
