"""Advantage-weighted regression (Peng, Kumar, Zhang and Levine, 2019; arXiv:1910.00177)."""

from typing import ClassVar

from torch import Tensor
from torch.nn import functional

from rlhf_lab.algos.anchor import KL_NEEDS, distance_from_start
from rlhf_lab.algos.critic import Critic, RewardScaler
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.parts import EPISODES, Algo, Needs, Policy, RewardModel
from rlhf_lab.core.records import Metrics, Steps
from rlhf_lab.core.replay import Replay
from rlhf_lab.core.returns import advantage_weights, standardise
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import (
    Activation,
    BelowOne,
    Count,
    NonNegative,
    Positive,
    Probability,
    Widths,
)
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.layers import observe
from rlhf_lab.nets.optimiser import Optimiser


class AWR(Algo):
    """A critic is fitted before the policy or, if it shares the policy's encoder, with it."""

    needs: ClassVar[Needs] = EPISODES
    needs_with: ClassVar[dict[str, Needs]] = KL_NEEDS
    saved = ("critic", "policy_optimiser", "critic_optimiser")

    def __init__(
        self,
        spec: Spec,
        policy: Policy,
        rng: Stream,
        copies: Count = 32,
        rollout: Count = 50,
        buffer_iterations: Count = 4,
        gamma: BelowOne = 0.95,
        lam: Probability = 0.8,
        temperature: Positive = 0.5,
        max_weight: Positive = 20.0,
        entropy_weight: NonNegative = 0.0,
        bound_weight: NonNegative = 10.0,
        batch_size: Count = 256,
        lr: Positive = 3e-3,
        policy_updates: Count = 25,
        critic_lr: Positive = 3e-3,
        critic_updates: Count = 25,
        critic_hidden: Widths | None = (64, 64),
        critic_activation: Activation = "relu",
        value_weight: Positive = 0.5,
        standardise: bool = True,
        advantage_clip: Positive | None = None,
        kl_weight: NonNegative = 0.0,
    ) -> None:
        super().__init__(policy, rng, copies, rollout)
        self.history *= buffer_iterations
        self.gamma, self.lam = gamma, lam
        self.temperature, self.max_weight = temperature, max_weight
        self.entropy_weight, self.bound_weight = entropy_weight, bound_weight
        self.batch_size, self.value_weight, self.kl_weight = batch_size, value_weight, kl_weight
        self.standardise, self.advantage_clip = standardise, advantage_clip
        self.shared = critic_hidden is None
        self.idle_settings += ("critic_lr", "critic_updates") if self.shared else ("value_weight",)
        self.policy_updates, self.critic_updates = policy_updates, critic_updates
        with rng.initialising():
            critic = Critic(spec, policy, critic_hidden, critic_activation, normalise=True)
        self.critic = critic.to(rng.device)
        self.scale = RewardScaler(gamma, memory=0.0).to(rng.device)
        head = list(self.critic.parameters()) if self.shared else []
        self.policy_optimiser = Optimiser([*policy.parameters(), *head], lr)
        self.critic_optimiser = Optimiser(self.critic.parameters(), critic_lr)

    def update(self, replay: Replay, reward: RewardModel, clock: Clock) -> Metrics:
        steps = replay.latest(self.history)
        observe(steps.obs[-self.rollout :].flatten(0, 1), self.policy, self.critic)
        self.policy.anneal(clock.progress)
        rewards = self.scale(reward(steps), steps.terminated) if self.standardise else reward(steps)
        kl, metrics = distance_from_start(self.policy, steps)
        rewards = rewards - self.kl_weight * (1 - self.gamma) * kl

        returns, advantage = self.critic.estimate(steps, rewards, self.gamma, self.lam)
        if not self.shared:
            metrics |= self._fit_critic(steps.obs.flatten(0, 1), returns)
            _, advantage = self.critic.estimate(steps, rewards, self.gamma, self.lam)
        return metrics | self._fit_policy(steps.flatten(), self.weights(advantage), returns)

    def weights(self, advantage: Tensor) -> Tensor:
        if self.standardise:
            advantage = standardise(advantage, 1e-5)
        if self.advantage_clip is not None:
            advantage = advantage.clamp(-self.advantage_clip, self.advantage_clip)
        return advantage_weights(advantage, self.temperature, self.max_weight)

    def hand_over(self, replay: Replay, reward: RewardModel) -> None:
        if reward.reset_critic:
            self.critic.forget(self.rng)

    def _fit_critic(self, obs: Tensor, returns: Tensor) -> Metrics:
        for batch in self.rng.integers(len(obs), self.critic_updates, self.batch_size):
            loss = 0.5 * functional.mse_loss(self.critic(obs[batch]), returns[batch])
            self.critic_optimiser.minimise(loss)
        return {"algo/critic_loss": loss.detach()}

    def _fit_policy(self, steps: Steps, weights: Tensor, returns: Tensor) -> Metrics:
        metrics: Metrics = {}
        for batch in self.rng.integers(len(steps), self.policy_updates, self.batch_size):
            scores = self.policy.score(steps.obs[batch], steps.action[batch])
            gain = weights[batch, None] * scores.logp + self.entropy_weight * scores.entropy
            loss = (self.bound_weight * scores.penalty - scores.total(gain)).mean()
            metrics["algo/policy_loss"] = loss.detach()
            if self.shared:
                value = self.critic(steps.obs[batch], scores.features)
                critic_loss = functional.mse_loss(value, returns[batch])
                metrics["algo/critic_loss"] = critic_loss.detach()
                loss = loss + self.value_weight * critic_loss
            self.policy_optimiser.minimise(loss)
        return metrics | {
            "algo/entropy": scores.total(scores.entropy.detach()).mean(),
            "algo/mean_weight": weights.mean(),
        }
