"""Advantage-weighted regression."""

from typing import ClassVar

from torch import Tensor
from torch.nn import functional

from rlhf_lab.algos.critic import Critic, RewardScaler
from rlhf_lab.algos.kl import KL_NEEDS, kl_from_reference
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.parts import EPISODES, Algo, Needs, Policy, RewardModel
from rlhf_lab.core.records import Metrics, Transitions
from rlhf_lab.core.replay import ReplayBuffer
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
    """Advantage-weighted regression (Peng, Kumar, Zhang and Levine, 2019; arXiv:1910.00177).

    The policy imitates its own recent actions, each weighted by exp(advantage / temperature). The
    critic is fitted before the policy or, if it shares the policy's encoder, together with it.

    Args:
        temperature: The paper's β.
    """

    needs: ClassVar[Needs] = EPISODES
    needs_with: ClassVar[dict[str, Needs]] = KL_NEEDS
    saved = ("critic", "policy_optimiser", "critic_optimiser")
    captured = ("_update_critic", "_update_policy")

    def __init__(
        self,
        spec: Spec,
        policy: Policy,
        rng: Stream,
        num_envs: Count = 32,
        n_steps: Count = 50,
        buffer_iterations: Count = 4,
        gamma: BelowOne = 0.95,
        gae_lambda: Probability = 0.8,
        temperature: Positive = 0.5,
        max_weight: Positive = 20.0,
        ent_coef: NonNegative = 0.0,
        bound_weight: NonNegative = 10.0,
        batch_size: Count = 256,
        lr: Positive = 3e-3,
        policy_updates: Count = 25,
        critic_lr: Positive = 3e-3,
        critic_updates: Count = 25,
        critic_hidden: Widths | None = (64, 64),
        critic_activation: Activation = "relu",
        vf_coef: Positive = 0.5,
        standardise: bool = True,
        advantage_clip: Positive | None = None,
        kl_coef: NonNegative = 0.0,
    ) -> None:
        super().__init__(policy, rng, num_envs, n_steps)
        self.history *= buffer_iterations
        self.gamma, self.gae_lambda = gamma, gae_lambda
        self.temperature, self.max_weight = temperature, max_weight
        self.ent_coef, self.bound_weight = ent_coef, bound_weight
        self.batch_size, self.vf_coef, self.kl_coef = batch_size, vf_coef, kl_coef
        self.standardise, self.advantage_clip = standardise, advantage_clip
        self.shared = critic_hidden is None
        self.idle_settings += ("critic_lr", "critic_updates") if self.shared else ("vf_coef",)
        self.policy_updates, self.critic_updates = policy_updates, critic_updates
        with rng.initialising():
            critic = Critic(spec, policy, critic_hidden, critic_activation, normalise=True)
        self.critic = critic.to(rng.device)
        self.scale = RewardScaler(gamma, memory=0.0).to(rng.device)
        head = list(self.critic.parameters()) if self.shared else []
        self.policy_optimiser = Optimiser([*policy.parameters(), *head], lr)
        self.critic_optimiser = Optimiser(self.critic.parameters(), critic_lr)

    def update(self, replay: ReplayBuffer, reward: RewardModel, clock: Clock) -> Metrics:
        steps = replay.latest(self.history)
        observe(steps.obs[-self.n_steps :].flatten(0, 1), self.policy, self.critic)
        self.policy.anneal(clock.progress)
        rewards = self.scale(reward(steps), steps.terminated) if self.standardise else reward(steps)
        kl, metrics = kl_from_reference(self.policy, steps)
        rewards = rewards - self.kl_coef * (1 - self.gamma) * kl

        returns, advantage = self.critic.estimate(steps, rewards, self.gamma, self.gae_lambda)
        real = replay.real(steps.id.flatten())
        if not self.shared:
            metrics |= self._fit_critic(steps.obs.flatten(0, 1)[real], returns[real])
            _, advantage = self.critic.estimate(steps, rewards, self.gamma, self.gae_lambda)
        weights = self.weights(advantage[real])
        return metrics | self._fit_policy(steps.flatten()[real], weights, returns[real])

    def weights(self, advantage: Tensor) -> Tensor:
        if self.standardise:
            advantage = standardise(advantage, 1e-5)
        if self.advantage_clip is not None:
            advantage = advantage.clamp(-self.advantage_clip, self.advantage_clip)
        return advantage_weights(advantage, self.temperature, self.max_weight)

    def hand_over(self, replay: ReplayBuffer, reward: RewardModel) -> None:
        if reward.reset_critic:
            self.critic.forget(self.rng)

    def planned_updates(self, steps: int) -> float:
        return steps / (self.num_envs * self.n_steps) * self.policy_updates

    def _fit_critic(self, obs: Tensor, returns: Tensor) -> Metrics:
        for batch in self.rng.integers(len(obs), self.critic_updates, self.batch_size):
            loss = self._update_critic(obs.index_select(0, batch), returns.index_select(0, batch))
        return {"algo/critic_loss": loss}

    def _fit_policy(self, steps: Transitions, weights: Tensor, returns: Tensor) -> Metrics:
        columns = steps.obs, steps.action, weights, returns
        for batch in self.rng.integers(len(steps), self.policy_updates, self.batch_size):
            metrics = self._update_policy(*(column.index_select(0, batch) for column in columns))
        return metrics | {"algo/mean_weight": weights.mean()}

    def _update_critic(self, obs: Tensor, returns: Tensor) -> Tensor:
        return self.critic_optimiser.minimise(0.5 * functional.mse_loss(self.critic(obs), returns))

    def _update_policy(
        self, obs: Tensor, action: Tensor, weight: Tensor, returns: Tensor
    ) -> Metrics:
        scores = self.policy.score(obs, action)
        gain = weight[:, None] * scores.logp
        if self.ent_coef:
            gain = gain + self.ent_coef * scores.entropy
        loss = (self.bound_weight * scores.penalty - scores.total(gain)).mean()
        entropy = scores.total(scores.entropy.detach()).mean()
        metrics: Metrics = {"algo/policy_loss": loss.detach(), "algo/entropy": entropy}
        if self.shared:
            critic_loss = functional.mse_loss(self.critic(obs, scores.features), returns)
            metrics["algo/critic_loss"] = critic_loss.detach()
            loss = loss + self.vf_coef * critic_loss
        self.policy_optimiser.minimise(loss)
        return metrics
