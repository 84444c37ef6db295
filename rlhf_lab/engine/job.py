"""What the runner needs of a job: its parts, an iteration over them, and their evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import torch
from torch import nn

from rlhf_lab.config.build import Builder
from rlhf_lab.config.combinations import check_combination
from rlhf_lab.config.validate import RunSettings
from rlhf_lab.core.capabilities import HasDevSet, Pretrains
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Algo, Annotator, BaseEnv, OfflineAlgo, RewardModel
from rlhf_lab.core.records import Labels, Metrics
from rlhf_lab.core.state import Stateful
from rlhf_lab.data.files.arrays import digest_arrays
from rlhf_lab.engine import evaluation
from rlhf_lab.engine.capture import capture_updates, pays
from rlhf_lab.engine.hardware import keep_freed_memory
from rlhf_lab.engine.saved import SavedRun, saved_reward
from rlhf_lab.engine.selection import Selection
from rlhf_lab.rewards.learned import LearnedReward
from rlhf_lab.votes.assessment import Assessment

EnvT = TypeVar("EnvT", bound=BaseEnv)
AlgoT = TypeVar("AlgoT", bound=Algo | OfflineAlgo)
Proceed = Callable[[Metrics | None], bool]


class BaseJob(Stateful, ABC, Generic[EnvT]):
    """What the runner calls."""

    saved: ClassVar[tuple[str, ...]] = ("clock",)

    def __init__(self, builder: Builder, settings: RunSettings) -> None:
        keep_freed_memory()
        self.settings, self.device = settings, builder.device
        self.env: EnvT = builder.part("env")
        check_combination(builder.config, self.env.spec.traits)
        self.annotator: Annotator | None = None
        self.ground_truth = builder.ground_truth
        self.clock = Clock(settings.steps or 0)

    @abstractmethod
    def train(self, proceed: Proceed, checkpoints: Path) -> None:
        """Calls `proceed` with None, and then with each iteration's metrics, until it says no."""

    @abstractmethod
    def labels(self) -> Labels | None: ...

    @abstractmethod
    def evaluate(self, episodes: int | None) -> dict[str, float]: ...

    @abstractmethod
    def assess_labels(self) -> Assessment | None:
        """What the reward model makes of `labels()`, if there are any."""

    def assess_reward(self) -> dict[str, float]:
        if (labels := self.labels()) is None or (found := self.assess_labels()) is None:
            return {}
        return evaluation.label_quality(found, labels, self.ground_truth.wrong())

    @abstractmethod
    def final_evaluation(self) -> dict[str, float]: ...

    def pretrain(self, check: Callable[[], None] = lambda: None) -> Metrics:
        """Called once, before the first iteration. `check` raises if the run is asked to stop."""
        return {}

    def save(self, checkpoints: Path) -> None:
        """Called before each checkpoint, to write what `state_dict` leaves out."""

    def ignores(self, key: str) -> bool:
        """Whether this setting has no effect on the job."""
        return False

    def annotator_name(self, number: int) -> str | int:
        names = self.annotator.names if self.annotator else ()
        return names[number] if any(names) and number < len(names) else number


class Job(BaseJob[EnvT], Generic[EnvT, AlgoT]):
    """A policy and a reward model, trained by a loop of our own. It writes no file."""

    saved: ClassVar[tuple[str, ...]] = ("env", "ground_truth", "reward_model", "algo", "selection")

    def __init__(self, builder: Builder, settings: RunSettings) -> None:
        if settings.steps is None:
            raise LabError("steps=None: Input should be a valid integer.")
        super().__init__(builder, settings)
        self.reward_model: RewardModel = builder.part("reward_model")
        self.reward_model.pretrained = settings.init.reward is not None
        self.algo: AlgoT = builder.part("algo")
        self.annotator = builder.built.get("annotator")
        if self.env.checked and (self.annotator is None or self.annotator.takes_questions):
            raise LabError("env.checked is for labels from a file: use annotator=file.")
        self.learner = self.reward_model if isinstance(self.reward_model, LearnedReward) else None
        networks = {"policy": self.algo.policy, "net": self.reward_model.net}
        self.selection = Selection({name: n for name, n in networks.items() if n is not None})
        if settings.compile and not self.env.spec.text:  # texts differ in length
            parts, required = list(builder.built.values()), settings.compile != "auto"
            if required or pays(self.algo, self.env.spec, settings.steps, self.device):
                capture_updates(parts if required else [self.algo], self.device, required)

    @abstractmethod
    def iterate(self) -> Metrics:
        """Advance the clock by one iteration of training."""

    def train(self, proceed: Proceed, checkpoints: Path) -> None:
        metrics = None
        while proceed(metrics):
            metrics = self.iterate()

    def pretrain(self, check: Callable[[], None] = lambda: None) -> Metrics:
        policy, init = self.algo.policy, self.settings.init
        metrics: Metrics = {}
        if isinstance(self.env, Pretrains):
            metrics = self.env.pretrain(policy, check)
        if init.policy is not None:
            _take_weights("policy", policy, SavedRun(init.policy).policy())
        if init.reward is not None:
            _take_weights("reward", self.reward_model.net, saved_reward(init.reward).reward())
        return metrics

    def labels(self) -> Labels | None:
        return self.learner.labels() if self.learner else None

    def evaluate(self, episodes: int | None) -> dict[str, float]:
        seed, greedy = self.settings.seed, self.settings.eval.greedy
        act, first = evaluation.trial(self.algo.policy, seed, greedy, self.device)
        return self.env.evaluate(act, episodes, first)

    def assess_labels(self, every: bool = False) -> Assessment | None:
        if self.learner is None or (labels := self.labels()) is None:
            return None
        return self.learner.trainer.assess(labels, None if every else self.settings.eval.labels)

    def final_evaluation(self) -> dict[str, float]:
        with self.selection.chosen():
            return self.evaluate(self.settings.eval.episodes) | self.assess_reward()

    def weights_sha256(self) -> str:
        tensors = (tensor for net in self.networks() for tensor in net.state_dict().values())
        return digest_arrays(
            t.cpu().contiguous().view(-1).view(torch.uint8).numpy() for t in tensors
        )

    def _keep_if_best(self) -> Metrics:
        """With a dev set, the weights that score best on it are the ones that the run keeps."""
        act = evaluation.actor(self.algo.policy, self.algo.rng, greedy=True)
        if not isinstance(self.env, HasDevSet) or (score := self.env.validate(act)) is None:
            return {}
        self.selection.consider(score, self.clock.step)
        return {"dev/score": score, "dev/best_step": self.selection.step}


def _take_weights(name: str, network: nn.Module | None, earlier: nn.Module) -> None:
    try:
        if network is None:
            raise RuntimeError
        # A reward of release 0.2 knows no endings, which then start from nothing.
        blank = {key: x for key, x in network.state_dict().items() if key.startswith("absorbing")}
        network.load_state_dict(blank | earlier.state_dict())
    except RuntimeError:
        group = "algo" if name == "policy" else "reward_model"
        raise LabError(
            f"init.{name} names a network of another shape than this run's. Use the same task, "
            f"{group} and layer widths as the earlier run."
        ) from None
