"""What each kind of part must do. The loop knows nothing else about them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from torch import Tensor, nn

from rlhf_lab.core.clock import Clock
from rlhf_lab.core.records import (
    Corpus,
    Labels,
    Metrics,
    Outcome,
    Scores,
    Segments,
    TensorOutcome,
    Transitions,
)
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import ACTING, LOGGED, Spec, Task
from rlhf_lab.core.state import Stateful

Actor = Callable[[np.ndarray], np.ndarray]  # a batch of observations to a batch of actions
Needs = dict[str, str]
EPISODES = {"episodes": "It has labelled texts: use algo=greedy, with a reward_model such as rime."}
ONLINE = EPISODES | {ACTING: "From logged episodes alone, use algo=awr or algo=cpl."}


class Part(Stateful, ABC):
    """Something that a config node builds. Attributes named in `saved` go into checkpoints."""

    # Traits that the environment must have (see `Spec.traits`), each with advice if it does not.
    needs: ClassVar[Needs] = {}
    # More of them, each only where the named setting is on.
    needs_with: ClassVar[dict[str, Needs]] = {}
    # Arguments that have no effect, given the others. A user who sets one is told so.
    idle_settings: tuple[str, ...] = ()
    # Methods that `compile=true` captures whole. Each takes tensors of fixed shapes, returns a
    # tensor or metrics, and neither draws random numbers nor reads a value back from the device.
    captured: tuple[str, ...] = ()
    compiled = False  # whether they are captured in this run


class BaseEnv(Part):
    """A task on which a policy can be scored: an `Env`, or a `DatasetEnv`."""

    task: ClassVar[Task] = "control"
    lacks: ClassVar[set[str]] = {LOGGED}  # of its task's traits, those that it never has
    # Where that depends on its settings: a function from them to the spec, which builds nothing.
    preview: ClassVar[str | None] = None
    # By group: what to use on this task, in place of the advice of an option that does not suit it.
    advice: ClassVar[dict[str, str]] = {}
    spec: Spec
    score_name: str | None = "return"  # None where nothing can score a policy
    checked: str | None = None  # checks for the labels that the annotator reads from a file
    checks_used: Sequence[dict[str, Any]] = ()  # a run keeps them, since more may be answered
    samples: Sequence[dict[str, str | float]] = ()  # what the latest evaluation said, for reading

    @abstractmethod
    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        """`eval/score` and more, with training undisturbed. None: as many as suit the task."""

    def close(self) -> None:
        """Release whatever it holds."""


class OnTensors(Protocol):
    """As `Env`, on the run's device."""

    obs: Tensor

    def step(self, action: Tensor) -> TensorOutcome: ...


class Env(BaseEnv):
    """A vector environment. Each of its `num_envs` resets itself as soon as an episode ends.

    A Gymnasium environment needs no subclass: use `env=gym env.id=my_module:MyTask-v0`.
    """

    obs: np.ndarray  # what each environment sees now
    restored = True  # False if loading a state had to start new episodes
    on_tensors: OnTensors | None = None  # if `start` sets it, training steps that instead

    @abstractmethod
    def start(self, num_envs: int) -> None:
        """Reset that many environments, and set `obs`."""

    @abstractmethod
    def step(self, action: np.ndarray) -> Outcome:
        """Take one action in each, and update `obs`."""

    def metrics(self) -> Metrics:
        """About the steps since the last call. They are logged, and never reach the learner."""
        return {}


class DatasetEnv(BaseEnv):
    """A data set with labels to train on and a test set. It is never stepped."""

    annotators: Sequence[str] = ()  # the names of those whom its `corpus` numbers

    @abstractmethod
    def corpus(self, simulated: bool) -> Corpus:
        """The labels. `simulated`: a noise model will corrupt them."""


class Policy(nn.Module, ABC):
    """Samples actions and scores them, in batches. See `capabilities` for what else it may do."""

    feature_size: int
    fixed_entropy = False

    @abstractmethod
    def features(self, obs: Tensor) -> Tensor: ...

    @abstractmethod
    def greedy(self, obs: Tensor) -> Tensor: ...

    @abstractmethod
    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        """Actions, and their factors' log-probabilities. Differentiable where that is possible."""

    @abstractmethod
    def score(self, obs: Tensor, action: Tensor) -> Scores: ...

    def anneal(self, progress: float) -> None:
        """Follow a schedule, if the policy has one."""


class RewardNet(nn.Module, ABC):
    """The piece of a reward model that outlives its run: r(obs, action) for a flat batch."""

    @abstractmethod
    def forward(self, obs: Tensor, action: Tensor) -> Tensor: ...

    def with_endings(
        self, reward: Tensor, obs: Tensor, action: Tensor, terminated: Tensor, gamma: float
    ) -> Tensor:
        """These steps' rewards, where one that terminated also pays for all that follows it."""
        return reward


class RewardModel(Part):
    """Rewards are computed whenever they are read, so none can go stale."""

    needs: ClassVar[Needs] = EPISODES
    net: RewardNet | None = None
    unit_scale = False  # True if rewards are -1, 0 or 1, and so need no scaling
    history = 0  # how many steps it needs the replay to keep
    pretrained = False  # True if `net` starts from an earlier run's weights
    exploring = False  # True while it serves a stand-in reward before the first labels
    reset_critic = False  # whether what critics learned from the stand-in should be dropped
    gamma = 0.99  # the algorithm's discount, on which the worth of an ending depends

    def __call__(self, steps: Transitions) -> Tensor:
        """A reward for each step, shaped like `steps.id`."""
        assert self.net is not None
        flat = steps.flatten()
        reward = self.step_rewards(flat)
        reward = self.net.with_endings(reward, flat.obs, flat.action, flat.terminated, self.gamma)
        return reward.view_as(steps.id)

    def step_rewards(self, steps: Transitions) -> Tensor:
        """For a flat batch, as if no episode ended."""
        assert self.net is not None
        return self.net(steps.obs, steps.action)

    @property
    def version(self) -> Hashable:
        """Rewards may be cached for as long as this stays the same. None: never cache them."""
        return None

    def components(self, steps: Transitions) -> tuple[Tensor, Tensor]:
        """The rewards that it is made of, [..., C], and their weights."""
        reward = self(steps)
        return reward[..., None], reward.new_ones(1)

    def update(self, replay: ReplayBuffer, clock: Clock) -> Metrics:
        """Called once an iteration: ask for labels and fit, when that is due."""
        return {}


class Algo(Part):
    """Improves a policy. Each iteration, `num_envs` environments take `n_steps` steps.

    Example:
        ```python
        class Mine(Algo):
            def update(self, replay, reward, clock):
                steps = replay.latest(self.num_envs * self.n_steps)  # [time, env, ...]
                rewards = reward(steps)
                ...
                return {"algo/policy_loss": loss}
        ```
    """

    needs: ClassVar[Needs] = ONLINE
    saved: ClassVar[tuple[str, ...]] = ("policy", "rng")
    gamma = RewardModel.gamma

    def __init__(self, policy: Policy, rng: Stream, num_envs: int, n_steps: int) -> None:
        self.policy = policy
        self.rng = rng
        self.num_envs = num_envs
        self.n_steps = n_steps
        self.idle_settings = ("ent_coef",) if policy.fixed_entropy else ()
        self.history = num_envs * n_steps  # how many steps it needs the replay to keep

    def act(self, obs: Tensor, clock: Clock) -> tuple[Tensor, Tensor]:
        return self.policy.sample(obs, self.rng)

    @abstractmethod
    def update(self, replay: ReplayBuffer, reward: RewardModel, clock: Clock) -> Metrics: ...

    def hand_over(self, replay: ReplayBuffer, reward: RewardModel) -> None:
        """Called once, when the reward model stops exploring."""

    def planned_updates(self, steps: int) -> float:
        """About how many it makes in a run, from which `compile=auto` decides."""
        return 0


class OfflineAlgo(Part):
    """Learns from a data set's labels, an epoch at a time."""

    needs: ClassVar[Needs] = {"labelled answers": "Use algo=awr or algo=ppo."}
    needs_labels = False  # True if only a reward model that learns from labels will do
    saved: ClassVar[tuple[str, ...]] = ("policy", "rng")

    def __init__(self, policy: Policy, rng: Stream) -> None:
        self.policy, self.rng = policy, rng

    @abstractmethod
    def epoch(self, reward: RewardModel, clock: Clock) -> Metrics: ...


class Annotator(Part):
    """`ask` and `collect` must not block: answers can come later, and in any order."""

    takes_questions = True  # False if it has only what it can `recall`
    budget: int | None = None  # how many questions it will be asked in all
    batch = 1  # the fewest questions that it should be asked at a time
    names: Sequence[str] = ()  # of those whom its labels number, where it knows them

    @abstractmethod
    def ask(self, items: Segments) -> None: ...

    def worth_asking(self, items: Segments) -> Segments:
        """Those of the candidates that it would take. People take no pair twice."""
        return items

    def recall(self, limit: int | None) -> None:
        """Get up to `limit` labels that were given before the run ready to be collected."""

    @abstractmethod
    def collect(self) -> Labels | None:
        """The answers that have come in since the last call."""

    def withdrawn(self) -> list[int]:
        """The answers that were collected and then taken back, by their places among all those."""
        return []

    def open(self, folder: Path) -> None:
        """Called with the run's folder, before training starts or goes on."""

    def awaited(self) -> str | None:
        """Why training should pause for it now, if it should."""
        return None

    def finish(self) -> None:
        """Called before `close`, if training has run to its end."""

    def close(self) -> None:
        """Called when training stops, for whatever reason."""

    def confusions(self, full: bool = False) -> Tensor | None:
        """Counts of [clean, noisy] answers to the vetted items, or to all that have both."""
        return None
