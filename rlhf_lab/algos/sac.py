"""Soft actor-critic."""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from rlhf_lab.algos.reward_range import RewardRange
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import ONLINE, Algo, Needs, Policy, RewardModel
from rlhf_lab.core.records import Metrics, Record
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.returns import centre_rewards, horizon, n_step_returns
from rlhf_lab.core.reward_cache import RewardCache
from rlhf_lab.core.rng import DrawnAhead, Stream
from rlhf_lab.core.settings import (
    BelowOne,
    Count,
    Fraction,
    Natural,
    NonNegative,
    Positive,
    Probability,
    Widths,
)
from rlhf_lab.core.spec import BOUNDED, VECTORS, Spec
from rlhf_lab.nets.layers import observe
from rlhf_lab.nets.optimiser import Optimiser
from rlhf_lab.nets.twin_q import CategoricalTwinQ, TwinQ

BATCHES_AT_ONCE = 16  # drawn and rewarded together, which costs less than one by one
VALUE_MARGIN = 1.3  # how far the bins reach beyond the values of the usual rewards
LEAST_LR = 0.03  # of `lr`, when it has decayed


@dataclass(frozen=True)
class Batch(Record):
    """Q(obs, action) is fitted to reward + discount·V(next_obs)."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    next_obs: Tensor


class SAC(Algo):
    """Soft actor-critic with a learned temperature (Haarnoja et al., 2018; arXiv:1812.05905).

    The defaults are the paper's algorithm. The arguments from `td_steps` on make it learn in
    minutes on one core, and conf/tuned/algo/sac/shared/fast_sac.yaml turns them on.

    Args:
        policy: Its `sample` must be differentiable.
        td_steps: The n of n-step returns, with no off-policy correction.
        policy_every: Critic updates for each update of the policy, as in TD3.
        layer_norm: Put LayerNorm in the critics (Ball et al., 2023; arXiv:2302.02948).
        reward_std: Centre the rewards and scale them to this standard deviation, so that a
            learned reward's arbitrary scale does not matter. None leaves them as they are.
        critic_bins: Make the critics categorical. Rewards are then scaled to fit the bins.
        recent_steps: Half of each batch is from so many of the latest steps, as in QPA (Hu et
            al., 2024; arXiv:2305.17400).
    """

    needs: ClassVar[Needs] = ONLINE | {
        BOUNDED: "Use algo=ppo or algo=awr.",
        VECTORS: "Use algo=ppo.",
    }
    saved = (
        "critic",
        "target",
        "temperature",
        "updates",
        "critic_optimiser",
        "policy_optimiser",
        "temperature_optimiser",
        "reward_range",
        "progress",
    )
    captured = ("_update_critic", "_update_policy")

    def __init__(
        self,
        spec: Spec,
        policy: Policy,
        rng: Stream,
        num_envs: Count = 1,
        n_steps: Count = 1,
        updates_per_step: Positive = 1.0,
        learning_starts: Natural = 1000,
        buffer_size: Count = 1_000_000,
        gamma: BelowOne = 0.99,
        batch_size: Count = 256,
        lr: Positive = 1e-3,
        critic_hidden: Widths = (256, 256),
        tau: Fraction = 0.005,
        target_every: Count = 1,
        temperature: Positive = 0.1,
        temperature_lr: Positive = 1e-3,
        hand_over_updates: Natural = 100,
        td_steps: Count = 1,
        policy_every: Count = 1,
        critic_normalise: bool = False,
        layer_norm: bool = False,
        reward_std: Positive | None = None,
        target_pessimism: Probability = 1.0,
        policy_pessimism: Probability = 1.0,
        target_entropy: float = -1.0,
        weight_decay: NonNegative = 0.0,
        hold_random_actions: bool = False,
        cache_rewards: bool = False,
        critic_bins: Count | None = None,
        normalise_weights: bool = False,
        decay_lr: bool = False,
        recent_steps: Count | None = None,
    ) -> None:
        if normalise_weights and not layer_norm:
            raise LabError("algo.normalise_weights needs algo.layer_norm=true.")
        super().__init__(policy, rng, num_envs, n_steps)
        self.spec, self.history = spec, max(buffer_size, self.history)
        self.updates_per_step, self.learning_starts = updates_per_step, learning_starts
        self.gamma, self.td_steps, self.batch_size = gamma, td_steps, batch_size
        self.critic_settings = critic_hidden, critic_normalise, layer_norm
        self.tau, self.target_every, self.policy_every = tau, target_every, policy_every
        self.target_pessimism, self.policy_pessimism = target_pessimism, policy_pessimism
        self.target_entropy = target_entropy * spec.action_size
        self.hand_over_updates, self.hold_random_actions = hand_over_updates, hold_random_actions
        self.reward_std, self.cache = reward_std, RewardCache() if cache_rewards else None
        self.critic_bins, self.normalise_weights = critic_bins, normalise_weights
        self.idle_settings += ("reward_std",) if critic_bins else ()
        self.decay_lr, self.recent_steps = decay_lr, recent_steps
        self.reward_range = RewardRange().to(rng.device)

        self.critic = self._new_critic()
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.target_weights: list[Tensor] = list(self.target.parameters())
        log_temperature = torch.full((), math.log(temperature), device=rng.device)
        self.temperature = nn.ParameterDict({"log": nn.Parameter(log_temperature)})
        self.critic_optimiser = Optimiser(self.critic.parameters(), lr, weight_decay)
        self.policy_optimiser = Optimiser(policy.parameters(), lr, weight_decay)
        self.temperature_optimiser = Optimiser(self.temperature.parameters(), temperature_lr)
        self.updates, self.progress = 0, 0.0

    def act(self, obs: Tensor, clock: Clock) -> tuple[Tensor, Tensor]:
        if clock.step >= self.learning_starts:
            return super().act(obs, clock)
        # The clock stands still within an iteration, so a stream named after it repeats itself.
        rng = self.rng.child(str(clock.step)) if self.hold_random_actions else self.rng
        size = self.spec.action_size
        action = self.critic.actions.from_unit(2 * rng.uniform(len(obs), size) - 1)
        return action, obs.new_full((len(obs), 1), -size * math.log(2))

    def update(self, replay: ReplayBuffer, reward: RewardModel, clock: Clock) -> Metrics:
        new_obs = replay.latest(clock.step - clock.previous).obs.flatten(0, 1)
        observe(new_obs, self.policy, self.critic, self.target)
        before, now = (
            math.floor(max(step - self.learning_starts, 0) * self.updates_per_step)
            for step in (clock.previous, clock.step)
        )
        self.progress = clock.progress
        return self._train(now - before, replay, reward)

    def hand_over(self, replay: ReplayBuffer, reward: RewardModel) -> None:
        self.reward_range.forget()
        if reward.reset_critic:
            fresh = dict(self._new_critic().named_parameters())  # the input statistics still hold
            self.critic.load_state_dict(fresh, strict=False)
            self.target.load_state_dict(fresh, strict=False)
            self.critic_optimiser.reset()
        self._train(self.hand_over_updates, replay, reward)

    def planned_updates(self, steps: int) -> float:
        return (steps - self.learning_starts) * self.updates_per_step

    def _train(self, updates: int, replay: ReplayBuffer, reward: RewardModel) -> Metrics:
        if self.decay_lr:
            for optimiser in self.critic_optimiser, self.policy_optimiser:
                optimiser.lr = optimiser.full_lr * min(max(2 * (1 - self.progress), LEAST_LR), 1)
        cached = None
        if updates and self.cache and reward.version is not None:
            cached = self.cache.read(replay, reward, replay.id_range(self.history))
        metrics: Metrics = {}
        for first in range(0, updates, BATCHES_AT_ONCE):
            count = min(BATCHES_AT_ONCE, updates - first) * self.batch_size
            batches = self._sample(count, replay, reward, cached)
            for start in range(0, count, self.batch_size):
                batch = batches[start : start + self.batch_size]
                self.updates += 1
                metrics["algo/critic_loss"] = self._update_critic(batch, self._noise())
                if self.updates % self.policy_every == 0:
                    metrics |= self._update_policy(batch.obs, self._noise())
                if self.updates % self.target_every == 0:
                    self._update_target()
            if self.normalise_weights:
                self.critic.normalise_weights()
        return metrics

    def _noise(self) -> Stream:
        shape = self.batch_size, self.spec.action_size
        return DrawnAhead(self.rng, *shape) if self.compiled else self.rng

    @torch.no_grad()
    def _sample(
        self, count: int, replay: ReplayBuffer, reward: RewardModel, cached: Tensor | None
    ) -> Batch:
        held = replay.id_range(self.history)
        starts = replay.sample_ids(count, self.rng, self.history)
        if self.recent_steps:
            recent = min(self.recent_steps, self.history)
            starts[1::2] = replay.sample_ids(count // 2, self.rng, recent)
        ids, mask = replay.windows(starts, self.td_steps)
        steps = replay[ids]
        rewards = reward(steps) if cached is None else cached[ids - held.start]
        gamma = self.gamma
        if self.critic_bins:
            rates = self.reward_range(rewards, steps.terminated, gamma)
            rewards = torch.where(steps.terminated, horizon(gamma) * rates, rates)
        elif self.reward_std:
            std, mean = torch.std_mean(rewards if cached is None else cached, correction=0)
            rewards = centre_rewards(rewards, steps.terminated, mean, gamma)
            # A constant reward has no spread, and is scaled by its size.
            rewards *= self.reward_std / torch.where(std > 0, std, mean.abs() + 1e-8)
        total, discount = n_step_returns(rewards, mask, steps.terminated[:, -1], gamma)
        return Batch(steps.obs[:, 0], steps.action[:, 0], total, discount, steps.next_obs[:, -1])

    def _update_critic(self, batch: Batch, rng: Stream) -> Tensor:
        with torch.no_grad():
            action, logp = self.policy.sample(batch.next_obs, rng)
            value = _mix(self.target(batch.next_obs, action), self.target_pessimism)
            soft_value = value - self.temperature["log"].exp() * logp[:, 0]
            target = batch.reward + batch.discount * soft_value
        return self.critic_optimiser.minimise(self.critic.loss(batch.obs, batch.action, target))

    def _update_policy(self, obs: Tensor, rng: Stream) -> Metrics:
        temperature = self.temperature["log"].detach().exp()
        action, logp = self.policy.sample(obs, rng)
        value = _mix(self.critic(obs, action), self.policy_pessimism)
        loss = self.policy_optimiser.minimise((temperature * logp[:, 0] - value).mean())

        entropy = -logp.detach().mean()
        self.temperature_optimiser.minimise(
            self.temperature["log"].exp() * (entropy - self.target_entropy)
        )
        return {"algo/policy_loss": loss, "algo/entropy": entropy, "algo/temperature": temperature}

    @torch.no_grad()
    def _update_target(self) -> None:
        for target, weight in zip(
            self.target_weights, self.critic_optimiser.parameters, strict=True
        ):
            target.lerp_(weight, self.tau)

    def _new_critic(self) -> TwinQ:
        with self.rng.initialising():
            if self.critic_bins:
                limit = VALUE_MARGIN * horizon(self.gamma)
                critic: TwinQ = CategoricalTwinQ(
                    self.spec, *self.critic_settings, self.critic_bins, limit
                )
            else:
                critic = TwinQ(self.spec, *self.critic_settings)
        return critic.to(self.rng.device)


def _mix(values: Tensor, pessimism: float) -> Tensor:
    """From the mean of the twins' values, [2, B], to their minimum."""
    if pessimism == 0:
        return values.mean(0)
    return values.amin(0) if pessimism == 1 else values.mean(0).lerp(values.amin(0), pessimism)
