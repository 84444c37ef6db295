"""What only some parts can do. A class has a capability if it has the methods, as in a protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlhf_lab.core.parts import Actor, Policy
from rlhf_lab.core.records import Episode, Metrics
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.state import State

Scene = dict[str, np.ndarray]  # all that is needed to film one segment again


class Capability(ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """Python 3.11's `Protocol` would look at the instance, and this looks at its class."""
        needed = cls.__abstractmethods__ if Capability in cls.__bases__ else ()
        return (bool(needed) and all(hasattr(other, name) for name in needed)) or NotImplemented


class Playable(Capability):
    """An environment whose episodes can be recorded as demonstrations."""

    @abstractmethod
    def play(self, act: Actor, episodes: int, seed: int, keep_steps: bool = False) -> list[Episode]:
        """Whole episodes, in environments of their own."""


class Filmable(Capability):
    """An environment that can be rendered."""

    frames_per_second: float = 30

    @abstractmethod
    def film(self, act: Actor, seed: int, every: int = 1) -> Iterator[np.ndarray]:
        """Frames of one episode, one for `every` steps, each [height, width, 3]."""


class Replayable(Capability):
    """An environment that can render past segments, for people to label."""

    frames_per_second: float = 30

    @abstractmethod
    def keep_scenes(self) -> None:
        """Called before `start`, if `scene` will be."""

    @abstractmethod
    def scene(self, first_id: int, steps: int) -> Scene:
        """For `film_scene`; empty if these steps cannot be played again."""

    @abstractmethod
    def film_scene(self, scene: Scene, first_obs: np.ndarray) -> list[np.ndarray]:
        """Called from another thread, with training undisturbed."""


class Logged(Capability):
    """An environment of logged episodes."""

    @abstractmethod
    def logged_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """All its observations and actions, without their rewards."""


class Pretrains(Capability):
    """An environment that supplies the policy's starting weights."""

    @abstractmethod
    def pretrain(self, policy: Policy, check: Callable[[], None]) -> Metrics:
        """Called once, before training. `check` raises if the run is asked to stop."""


class HasDevSet(Capability):
    """An environment with a dev set, whose best score picks the weights to keep."""

    @abstractmethod
    def validate(self, act: Actor) -> float | None:
        """The score on it; None if the user has supplied none."""


class Pretrainable(Capability):
    """A policy that can start from weights that the environment has pre-trained."""

    @abstractmethod
    def start_from(self, weights: State) -> None: ...


class HasReference(Capability):
    """A pretrained policy, which a KL penalty can keep close to its start."""

    @abstractmethod
    def ref_log_probs(self, obs: Tensor, action: Tensor) -> Tensor:
        """`Scores.logp` under the reference policy, and 0 for absent factors."""


class Hierarchical(Capability):
    """A policy in which a manager picks a latent, and a worker turns it into an action."""

    @abstractmethod
    def worker_parameters(self) -> list[nn.Parameter]: ...


class Exportable(Capability):
    """A policy that other programs can load."""

    @abstractmethod
    def export(self, folder: Path) -> None:
        """Fill this empty folder."""


class HasBaselines(Capability):
    """A policy that `rlhf-lab eval` reports beside ways of acting that need no training."""

    @abstractmethod
    def baselines(self, rng: Stream) -> dict[str, Callable[[Tensor], Tensor]]: ...


class FitsOffline(Capability):
    """A reward model that can learn from a data set's labels, with no steps taken."""

    @abstractmethod
    def fit_epoch(self) -> Metrics: ...
