"""What all simulated control tasks share: seeding, checks, evaluation and filming."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlhf_lab.core.capabilities import Filmable, Playable, Replayable, Scene
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.outliers import HUGE
from rlhf_lab.core.parts import Actor, Env
from rlhf_lab.core.records import Episode, Outcome, summarise
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.state import State
from rlhf_lab.data.control.spaces import Codec, spec_for
from rlhf_lab.envs.lockstep import Lockstep
from rlhf_lab.envs.recorder import EpisodeRecorder

EVALUATION_EPISODES = 100


class VecEnv(ABC):
    """Simulators that are reset one by one. Observations and actions are raw."""

    @abstractmethod
    def reset(self, which: Sequence[int], seeds: Sequence[int]) -> Sequence[Any]: ...

    @abstractmethod
    def step(self, which: Sequence[int], actions: np.ndarray) -> tuple[Any, ...]:
        """Sequences of observations, rewards, terminations, truncations and successes."""

    @abstractmethod
    def render(self) -> np.ndarray:
        """A picture of the first environment."""

    @abstractmethod
    def close(self) -> None: ...


class GymVecEnv(VecEnv):
    """Stepped in a plain loop: on few cores that beats worker processes many times over."""

    def __init__(self, envs: list[gymnasium.Env]) -> None:
        self.envs = envs

    def reset(self, which: Sequence[int], seeds: Sequence[int]) -> Sequence[Any]:
        return [self.envs[env].reset(seed=seed)[0] for env, seed in zip(which, seeds, strict=True)]

    def step(self, which: Sequence[int], actions: np.ndarray) -> tuple[Any, ...]:
        results = [self.envs[env].step(a) for env, a in zip(which, actions, strict=True)]
        *columns, infos = zip(*results, strict=True)
        return *columns, [info.get("success", info.get("is_success", math.nan)) for info in infos]

    def render(self) -> np.ndarray:
        picture = self.envs[0].render()
        if not isinstance(picture, np.ndarray):
            raise LabError('The environment cannot be filmed: it has no "rgb_array" render mode.')
        return picture

    def close(self) -> None:
        for env in self.envs:
            env.close()


class Simulator(Env, Playable, Filmable, Replayable):
    """Remembers each running episode as a seed and its actions, and resumes by replaying them."""

    saved = ("rng", "recorder")
    replayable = True  # whether a seed and actions determine an episode
    train_episode_steps: int | None = None  # a shorter time limit, for training alone
    evaluation_envs = 50
    on_tensors: Lockstep | None = None

    def __init__(
        self,
        name: str,
        rng: Stream,
        obs_space: spaces.Space,
        action_space: spaces.Space,
        episode_steps: int,
        segment_steps: int,
    ) -> None:
        self.name, self.device = name, rng.device
        self.rng = rng.child("episodes", CPU)
        self.spec = spec_for(obs_space, action_space, episode_steps, segment_steps)
        self.codec = Codec.of(self.spec)
        self.recorder = EpisodeRecorder()
        self.envs: VecEnv | None = None

    @abstractmethod
    def make(self, count: int, seed: int, render: bool = False) -> VecEnv: ...

    def make_vector(self, count: int) -> VectorEnv | None:
        """What to train on in place of `make`'s environments, which then only evaluate."""
        return None

    def start(self, num_envs: int) -> None:
        with self._blamed():
            if (envs := self.make_vector(num_envs)) is not None:
                self.on_tensors = Lockstep(envs, self.spec, self.device, self._blamed)
                self.on_tensors.reset(self.rng.seed())
                return
        self.everyone = list(range(num_envs))
        self.seeds = [0] * num_envs
        self.taken: list[list[np.ndarray]] = [[] for _ in range(num_envs)]
        self._start_afresh()

    def step(self, action: np.ndarray) -> Outcome:
        assert self.envs is not None
        outcome = self._step(self.envs, self.everyone, action)
        self.recorder.record(action)
        for taken, one in zip(self.taken, action, strict=True):
            taken.append(one)
        if self.train_episode_steps:
            outcome.truncated[[len(t) >= self.train_episode_steps for t in self.taken]] = True
        self.obs = outcome.next_obs
        if ended := np.flatnonzero(outcome.terminated | outcome.truncated).tolist():
            self.obs = self.obs.copy()
            self.obs[ended] = self._begin_episodes(ended)
        return outcome

    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        return summarise(self.play(act, episodes or EVALUATION_EPISODES, seed))

    def play(self, act: Actor, episodes: int, seed: int, keep_steps: bool = False) -> list[Episode]:
        played: list[Episode] = []
        width = min(episodes, self.evaluation_envs)
        with self._blamed():
            envs = self.make(width, seed)
        with closing(envs):
            for first in range(0, episodes, width):
                seeds = range(seed + first, seed + min(first + width, episodes))
                played += self._play(envs, act, seeds, keep_steps)
        return played

    def film(self, act: Actor, seed: int, every: int = 1) -> Iterator[np.ndarray]:
        with self._blamed(), closing(self.make(1, seed, render=True)) as envs:
            obs = self._reset(envs, [0], [seed])
            yield envs.render()
            for step in itertools.count(1):
                outcome = self._step(envs, [0], act(obs))
                obs = outcome.next_obs
                if step % every == 0:
                    yield envs.render()
                if outcome.terminated[0] or outcome.truncated[0]:
                    return

    def keep_scenes(self) -> None:
        self.recorder.kept = not self.spec.pixels  # pictures show themselves

    def scene(self, first_id: int, steps: int) -> Scene:
        return self.recorder.scene(first_id, steps)

    def film_scene(self, scene: Scene, first_obs: np.ndarray) -> list[np.ndarray]:
        seed, resets = scene["origin"].tolist()
        with self._blamed(), closing(self.make(1, seed, render=True)) as envs:
            for _ in range(resets):
                obs = self._reset(envs, [0], [seed])
            for action in scene["before"]:
                obs = self._step(envs, [0], action[None]).next_obs
            if not np.allclose(obs[0], first_obs, atol=1e-4):
                raise LabError("The environment does not repeat an episode from its seed.")
            pictures = [envs.render()]
            for action in scene["during"]:
                self._step(envs, [0], action[None])
                pictures.append(envs.render())
        return pictures

    def close(self) -> None:
        if self.envs is not None:
            self.envs.close()
        if self.on_tensors is not None:
            self.on_tensors.envs.close()

    def state_dict(self) -> State:
        if self.on_tensors is not None:
            return super().state_dict() | {"on_tensors": self.on_tensors.state_dict()}
        actions = [torch.from_numpy(np.array(taken)) for taken in self.taken]
        episodes = {"seeds": self.seeds, "actions": actions, "obs": torch.from_numpy(self.obs)}
        return super().state_dict() | episodes

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if self.on_tensors is not None:
            self.restored = self.on_tensors.restore(state.get("on_tensors", {}))
            if not self.restored:
                self.on_tensors.reset(self.rng.seed())
            return
        self.restored = self.replayable and "seeds" in state and self._replay(state)
        if not self.restored:
            self._start_afresh()

    def _replay(self, state: State) -> bool:
        assert self.envs is not None
        self.seeds = state["seeds"]
        self.taken = [list(actions.numpy()) for actions in state["actions"]]
        self.obs = self._reset(self.envs, self.everyone, self.seeds)
        for time in range(max(map(len, self.taken))):
            which = [env for env in self.everyone if len(self.taken[env]) > time]
            actions = np.array([self.taken[env][time] for env in which])
            outcome = self._step(self.envs, which, actions)
            if (outcome.terminated | outcome.truncated).any():
                return False
            self.obs[which] = outcome.next_obs
        return np.array_equal(self.obs, state["obs"].numpy())

    def _start_afresh(self) -> None:
        self.close()
        self.pool_seed, self.resets = self.rng.seed(), [0] * len(self.everyone)
        with self._blamed():
            self.envs = self.make(len(self.everyone), self.pool_seed)
        self.obs = self._begin_episodes(self.everyone)

    def _begin_episodes(self, which: list[int]) -> np.ndarray:
        assert self.envs is not None
        for env in which:
            self.seeds[env], self.taken[env] = self.rng.seed(), []
            self.resets[env] += 1
            # A pool's environments have consecutive seeds, and each draws its episodes in turn.
            in_pool = self.pool_seed + env, self.resets[env]
            self.recorder.begin(env, *((self.seeds[env], 1) if self.replayable else in_pool))
        return self._reset(self.envs, which, [self.seeds[env] for env in which])

    def _play(self, envs: VecEnv, act: Actor, seeds: range, keep_steps: bool) -> list[Episode]:
        running = np.arange(len(seeds))
        returns, successes = np.zeros(len(seeds)), np.full(len(seeds), np.nan)
        terminated = np.zeros(len(seeds), bool)
        kept: list[tuple[list[np.ndarray], list[np.ndarray]]] = [([], []) for _ in seeds]
        obs = self._reset(envs, running.tolist(), seeds)
        while len(running):
            action = act(obs)
            outcome = self._step(envs, running.tolist(), action)
            for row, env in enumerate(running if keep_steps else ()):
                kept[env][0].append(obs[row])
                kept[env][1].append(self._clip(action[row]))
            returns[running] += outcome.reward
            successes[running] = np.fmax(successes[running], outcome.success)
            terminated[running] = outcome.terminated
            going = ~(outcome.terminated | outcome.truncated)
            running, obs = running[going], outcome.next_obs[going]
        results = zip(returns.tolist(), successes.tolist(), terminated.tolist(), kept, strict=True)
        return [Episode(total, success, ended, *steps) for total, success, ended, steps in results]

    def _reset(self, envs: VecEnv, which: Sequence[int], seeds: Sequence[int]) -> np.ndarray:
        with self._blamed():
            return self._finite(self.codec.observations(envs.reset(which, seeds)), "an observation")

    def _step(self, envs: VecEnv, which: Sequence[int], action: np.ndarray) -> Outcome:
        if not np.isfinite(action).all():
            raise LabError("Training diverged: the policy's actions are NaN. Lower algo.lr.")
        with self._blamed():
            raw_actions = self.codec.raw_actions(self._clip(action))
            obs, reward, terminated, truncated, success = envs.step(which, raw_actions)
            return Outcome(
                self._finite(self.codec.observations(obs), "an observation"),
                self._finite(np.array(reward, float).reshape(len(which)), "a reward"),
                np.array(terminated, bool),
                np.array(truncated, bool),
                np.array(success, float),
            )

    def _clip(self, action: np.ndarray) -> np.ndarray:
        if self.spec.choices:
            return action
        return action.clip(self.spec.low, self.spec.high).astype(np.float32)

    def _finite(self, values: np.ndarray, what: str) -> np.ndarray:
        if values.dtype == np.uint8 or (largest := np.abs(values).max(initial=0)) <= HUGE:
            return values
        if not np.isfinite(largest):
            raise LabError(f"The environment {self.name} returned {what} that is NaN or infinite.")
        raise LabError(
            f"The environment {self.name} returned {what} as large as {largest:.3g}, which would "
            "overflow in training. Rescale it in the environment."
        )

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except LabError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise LabError(f"The environment {self.name} raised {cause}") from error
