"""Proximal policy optimisation."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.algos.critic import Critic, RewardScaler
from rlhf_lab.algos.kl import KL_NEEDS, kl_from_reference
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.parts import Algo, Needs, Policy, RewardModel
from rlhf_lab.core.records import Metrics
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.returns import clipped_surrogate, standardise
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


class PPO(Algo):
    """Proximal policy optimisation (Schulman et al., 2017; arXiv:1707.06347)."""

    needs_with: ClassVar[dict[str, Needs]] = KL_NEEDS
    saved = ("critic", "scale", "optimiser")
    captured = ("_step",)

    def __init__(
        self,
        spec: Spec,
        policy: Policy,
        rng: Stream,
        num_envs: Count = 16,
        n_steps: Count = 128,
        gamma: BelowOne = 0.99,
        gae_lambda: Probability = 0.95,
        epochs: Count = 10,
        batch_size: Count = 256,
        lr: Positive = 1e-3,
        adam_eps: Positive = 1e-5,
        clip_range: Positive = 0.2,
        decay_lr: bool = True,
        decay_clip: bool = False,
        vf_coef: Positive = 0.5,
        ent_coef: NonNegative = 0.0,
        max_grad_norm: Positive | None = 0.5,
        scale_rewards: bool = True,
        critic_hidden: Widths | None = (64, 64),
        critic_activation: Activation = "tanh",
        critic_normalise: bool = True,
        kl_coef: NonNegative = 0.0,
    ) -> None:
        super().__init__(policy, rng, num_envs, n_steps)
        self.gamma, self.gae_lambda, self.kl_coef = gamma, gae_lambda, kl_coef
        self.epochs, self.batch_size = epochs, batch_size
        self.lr, self.decay_lr = lr, decay_lr
        self.clip_range, self.decay_clip = clip_range, decay_clip
        self.vf_coef, self.ent_coef = vf_coef, ent_coef
        self.max_grad_norm, self.scale_rewards = max_grad_norm, scale_rewards
        with rng.initialising():
            critic = Critic(spec, policy, critic_hidden, critic_activation, critic_normalise)
        self.critic = critic.to(rng.device)
        self.scale = RewardScaler(gamma, memory=0.8).to(rng.device)
        parameters = [*policy.parameters(), *self.critic.parameters()]
        self.optimiser = Optimiser(parameters, lr, eps=adam_eps)

    def update(self, replay: ReplayBuffer, reward: RewardModel, clock: Clock) -> Metrics:
        steps = replay.latest(clock.step - clock.previous)
        rewards = reward(steps)
        if self.scale_rewards and not reward.unit_scale:
            rewards = self.scale(rewards, steps.terminated)
        kl, metrics = kl_from_reference(self.policy, steps)
        rewards = rewards - self.kl_coef * (1 - self.gamma) * kl
        returns, advantage = self.critic.estimate(steps, rewards, self.gamma, self.gae_lambda)

        steps, left = steps.flatten(), 1 - clock.progress
        self.optimiser.lr = self.lr * left if self.decay_lr else self.lr
        clip_range = self.clip_range * left if self.decay_clip else self.clip_range
        last: Metrics = {}
        real = torch.arange(len(steps), device=steps.id.device)[replay.real(steps.id)]
        for _ in range(self.epochs if len(real) else 0):
            # If steps are left out, an epoch starts over to keep the shapes of its batches.
            order = real[self.rng.permutation(len(real))]
            order = order.repeat(math.ceil(len(steps) / len(real)))[: len(steps)]
            columns = steps.action, steps.logp, returns, advantage
            batches = (column[order].split(self.batch_size) for column in columns)
            for rows, *batch in zip(order.split(self.batch_size), *batches, strict=True):
                last = self._step(float(clip_range), steps.obs.index_select(0, rows), *batch)

        # After the updates, so that they start from exactly the policy that acted.
        observe(steps.obs, self.policy, self.critic)
        self.policy.anneal(clock.progress)
        return metrics | last | {"algo/lr": self.optimiser.lr, "algo/clip": clip_range}

    def hand_over(self, replay: ReplayBuffer, reward: RewardModel) -> None:
        self.scale.forget()
        if reward.reset_critic:
            self.critic.forget(self.rng)

    def planned_updates(self, steps: int) -> float:
        return steps * self.epochs / self.batch_size

    def _step(
        self,
        clip_range: float,
        obs: Tensor,
        action: Tensor,
        logp: Tensor,
        returns: Tensor,
        advantage: Tensor,
    ) -> Metrics:
        scores = self.policy.score(obs, action)
        log_ratio = scores.logp - logp
        advantage = standardise(advantage)
        gain = scores.total(clipped_surrogate(log_ratio, advantage[:, None], clip_range)).mean()
        entropy = scores.total(scores.entropy).mean()
        critic_loss = functional.mse_loss(self.critic(obs, scores.features), returns)
        objective = gain - self.vf_coef * critic_loss
        if self.ent_coef:
            objective = objective + self.ent_coef * entropy
        self.optimiser.minimise(-objective, self.max_grad_norm)
        log_ratio = log_ratio.detach()
        return {
            "algo/policy_loss": -gain.detach(),
            "algo/critic_loss": critic_loss.detach(),
            "algo/entropy": entropy.detach(),
            "algo/kl": (log_ratio.expm1() - log_ratio).mean(),
        }
