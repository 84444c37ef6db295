"""A reward learned from labels. Methods differ in their denoiser, trainer and settings."""

from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.capabilities import FitsOffline
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Needs, RewardModel
from rlhf_lab.core.records import Labels, Metrics, Transitions
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.returns import horizon
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, NonNegative
from rlhf_lab.core.spec import ACTING, NUMERIC, Spec
from rlhf_lab.nets.ensemble import Ensemble
from rlhf_lab.queries.source import LabelSource
from rlhf_lab.rewards.bonus import Bonus
from rlhf_lab.rewards.entropy import StateEntropy
from rlhf_lab.rewards.trainer import VERDICTS, RewardTrainer

LATEST_LABELS = 1000  # whose steps give a bent reward its mean and spread
STRAIGHT_BEYOND = 2.0  # standard deviations above that mean


class LearnedReward(RewardModel, FitsOffline):
    """An ensemble that is fitted to labels as they come in (Christiano et al., 2017).

    Every `reward_model` that uses labels is this class, with its own denoiser and settings.

    Args:
        labels: Decides when to ask, and stores the answers.
        net: The ensemble.
        trainer: Fits it.
        bonus: Turns the members' rewards into one, as RUNE does. None: their mean.
        explore: Serve state entropy as the reward until the first labels, as PEBBLE does.
        warm_start: Meanwhile, fit the ensemble to state entropy, as RIME does.
        convexity: Serve the reward `bent` by this much, on a task that does not end.
    """

    needs: ClassVar[Needs] = {}
    needs_with: ClassVar[dict[str, Needs]] = {
        "explore": dict.fromkeys([NUMERIC, ACTING], "Use reward_model=rime, with no warm start.")
    }
    saved = ("net", "trainer", "feedback", "entropy", "rng", "exploring", "warm_updates_done")
    net: Ensemble
    only_ties: bool | None = None  # None until the first update, also of a resumed run

    def __init__(
        self,
        spec: Spec,
        rng: Stream,
        labels: LabelSource,
        net: Ensemble,
        trainer: RewardTrainer,
        bonus: Bonus | None = None,
        explore: bool = False,
        explore_steps: Count | None = None,
        reset_critic: bool = False,
        warm_start: bool = False,
        warm_start_updates: Count = 300,
        warm_start_batch_size: Count = 256,
        convexity: NonNegative = 0.0,
    ) -> None:
        if not explore and (warm_start or reset_critic):
            raise LabError("warm_start and reset_critic need explore=true.")
        self.rng, self.feedback, self.net, self.trainer = rng, labels, net, trainer
        self.exploring, self.explore_steps, self.reset_critic = explore, explore_steps, reset_critic
        self.warm_start, self.warm_start_batch_size = warm_start, warm_start_batch_size
        self.warm_start_updates, self.warm_updates_done = warm_start_updates, 0
        self.entropy = StateEntropy(rng.device, spec.pixels)
        self.history = max(labels.history, self.entropy.history if explore else 0)
        self.bonus, self.step, self.convexity = bonus, 0, convexity
        self.spread: dict[int, tuple[Tensor, Tensor]] = {}  # by the trainer's count of updates
        self.idle_settings = () if warm_start else ("warm_start_updates", "warm_start_batch_size")
        self.idle_settings += () if explore else ("explore_steps",)
        trainer.set_rounds(labels.rounds)

    def __call__(self, steps: Transitions) -> Tensor:
        """Ties alone teach nothing. A cost, which an ending does not escape, leads to exploring."""
        if self.only_ties:
            return -1 - steps.terminated * (horizon(self.gamma) - 1)
        return super().__call__(steps)

    def step_rewards(self, steps: Transitions) -> Tensor:
        if self.exploring:
            return self.entropy.reward(steps.obs, centred=self.warm_start)
        if self.bonus:
            reward = self.bonus(self.net.member_rewards(steps.obs, steps.action), self.step)
        else:
            reward = super().step_rewards(steps)
        if not self.convexity or (labels := self.labels()) is None:
            return reward
        if labels.items.terminated is not None:  # an ending's worth is on the scale of the fit
            return reward
        if (fit := self.trainer.updates) not in self.spread:
            latest = labels.items[-LATEST_LABELS:]
            first = (
                latest.observations()[:, :, 0].flatten(0, 1),
                latest.action[:, :, 0].flatten(0, 1),
            )
            self.spread = {fit: torch.std_mean(self.net(*first))}
        return bent(reward, *self.spread[fit], self.convexity)

    @property
    def version(self) -> tuple[int, int] | None:
        """Before the first labels, and with a bonus, the reward changes at every iteration."""
        labels = len(self.feedback.store)
        changing = not labels or self.exploring or self.bonus
        return None if changing else (labels, self.trainer.updates)

    def update(self, replay: ReplayBuffer, clock: Clock) -> Metrics:
        if not (len(self.feedback.store) or self.pretrained):
            self.net.calibrate(replay.latest(clock.step - clock.previous).flatten())
        self.step = clock.step
        metrics: Metrics = (
            {"reward/bonus_weight": self.bonus.weight(self.step)} if self.bonus else {}
        )
        explore_steps = self.explore_steps or clock.total / 10
        if self.exploring:
            self.entropy.remember(replay)
            if self.warm_start:  # not at once: distances among the first few states are outliers
                begin = min(self.feedback.first_step(clock), explore_steps / 2)
                progress = (clock.step - begin) / (explore_steps - begin)
                metrics |= self._warm_start(replay, min(1, progress))
        # The algorithm gets at least one iteration of exploration.
        if not self.exploring or (clock.step >= explore_steps and clock.previous):
            self.feedback.ask(replay, self.net, clock)
        if (labels := self.feedback.collect()) is not None:
            self.exploring = False
            metrics |= self._test_on(labels)
            self.trainer.augmentation.receive(labels, replay)
            metrics["labels/count"] = self.feedback.store.all().count
        if labels is not None or self.only_ties is None:
            self.only_ties = self.net.endings and self.feedback.store.only_ties()
        return metrics | self._fit(self.feedback.train_sets(fresh=labels is not None))

    def fit_epoch(self) -> Metrics:
        self.feedback.recall()
        fresh = self.feedback.collect() is not None
        metrics: Metrics = {"labels/count": self.feedback.store.all().count} if fresh else {}
        return metrics | self._fit(self.feedback.train_sets(fresh))

    def labels(self) -> Labels | None:
        return self.feedback.store.all() if len(self.feedback.store) else None

    def _test_on(self, new: Labels) -> Metrics:
        """Before it is fitted to them. Pairs that a sampler picked for being hard are no test."""
        if not self.trainer.updates or self.feedback.asks_hard_pairs:
            return {}
        missed = self.net.mean_log_probs(new.items).argmax(-1) != new.target.argmax(-1)
        return {
            "labels/tested": new.in_doubt.sum(),
            "labels/mispredicted": missed[new.in_doubt].sum(),
        }

    def _fit(self, train_sets: list[Labels]) -> Metrics:
        """The last train set's metrics, but with the verdicts on each different one added up."""
        metrics: Metrics = {}
        latest = {id(labels): fit_round(self.trainer, self.net, labels) for labels in train_sets}
        for fitted in latest.values():
            metrics |= fitted | {name: metrics.get(name, 0) + fitted[name] for name in VERDICTS}
        return metrics

    def _warm_start(self, replay: ReplayBuffer, progress: float) -> Metrics:
        """Fit the ensemble to state entropy, so that the hand-over is no jump in the reward."""
        metrics: Metrics = {}
        while self.warm_updates_done < progress * self.warm_start_updates:
            steps = replay.sample(self.warm_start_batch_size, self.rng)
            reward = self.net.rewards(self.net.share(steps.obs), self.net.share(steps.action))
            loss = (reward - self.entropy.target(steps.obs)).square().mean(1).sum()
            metrics["reward/warm_start_loss"] = self.trainer.optimiser.minimise(loss)
            self.warm_updates_done += 1
        return metrics


def bent(reward: Tensor, std: Tensor, mean: Tensor, convexity: float) -> Tensor:
    """exp(convexity·z) for the standard score z, with the reward's own value and slope at z = 0.

    Short segments show which states are better, and hardly by how much. So a product of terms is
    fitted as its logarithm, under which a policy does better to keep still than to risk a fall.
    """
    score = (reward - mean) / std.clamp(min=1e-12)
    curved = score.clamp(max=STRAIGHT_BEYOND)
    grown = (convexity * curved).exp() * (1 + convexity * (score - curved))
    return mean + std * (grown - 1) / convexity


def fit_round(
    trainer: RewardTrainer, net: Ensemble, labels: Labels, rescale: bool = True
) -> Metrics:
    """Scales the network's inputs to these labels' items, and fits it."""
    if rescale:
        if not trainer.updates:
            net.calibrate_on_items(labels.items)
        net.recalibrate(labels.items)
    net.measure_endings(labels.items)
    metrics = trainer.fit(labels)
    net.measure_going_on(labels.items)
    return metrics
