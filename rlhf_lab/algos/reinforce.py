"""REINFORCE, flat or with a manager and a worker."""

from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.algos.kl import KL_NEEDS, kl_from_reference
from rlhf_lab.core.capabilities import Hierarchical
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Algo, Needs, Policy, RewardModel
from rlhf_lab.core.records import Metrics, Scores, Transitions
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.returns import discounted_returns, standardise_each
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, NonNegative, Positive, Probability
from rlhf_lab.core.spec import Spec, TextSpec
from rlhf_lab.nets.layers import observe
from rlhf_lab.nets.optimiser import Optimiser

HIERARCHY = {"conversations": "Only a dialogue policy has a manager: use algo=reinforce."}


class Reinforce(Algo):
    """REINFORCE (Williams, 1992), and its hierarchical form VHRL (Saleh et al., 2020).

    The loss is -mean((α·M + W)·A). M is the log-probability of the manager's latent, if the policy
    has one, W that of the rest of the action, and A the discounted return.

    Args:
        manager_weight: α.
        manager_lr: If set, worker and manager take turns, each with its own parameters and a
            fresh optimiser, and `lr` is the worker's.
    """

    needs_with: ClassVar[dict[str, Needs]] = KL_NEEDS | {
        "manager_weight": HIERARCHY,
        "manager_lr": HIERARCHY,
    }
    saved = ("optimiser", "updates")

    def __init__(
        self,
        spec: Spec,
        policy: Policy,
        rng: Stream,
        num_envs: Count = 16,
        n_steps: Count = 200,
        gamma: Probability = 0.95,
        lr: Positive = 3e-3,
        standardise: bool = True,
        mean_over_tokens: bool = False,
        ent_coef: NonNegative = 0.0,
        kl_coef: NonNegative = 0.0,
        manager_weight: NonNegative = 0.0,
        manager_lr: Positive | None = None,
        max_grad_norm: Positive | None = None,
        max_grad_value: Positive | None = None,
    ) -> None:
        super().__init__(policy, rng, num_envs, n_steps)
        if num_envs % spec.group:
            raise LabError(
                f"algo.num_envs={num_envs} must be a multiple of env.group={spec.group}."
            )
        self.group, self.managed = spec.group, int(isinstance(spec, TextSpec) and spec.latent > 0)
        self.gamma, self.standardise, self.mean_over_tokens = gamma, standardise, mean_over_tokens
        self.ent_coef, self.kl_coef = ent_coef, kl_coef
        self.manager_weight = manager_weight
        self.limits = max_grad_norm, max_grad_value
        self.updates = 0
        self.manager_optimiser = None
        parameters = list(policy.parameters())
        if manager_lr is not None:
            worker = set(
                policy.worker_parameters() if isinstance(policy, Hierarchical) else parameters
            )
            self.manager_optimiser = Optimiser(
                [p for p in parameters if p not in worker], manager_lr
            )
            parameters = [p for p in parameters if p in worker]
        self.optimiser = Optimiser(parameters, lr)

    def update(self, replay: ReplayBuffer, reward: RewardModel, clock: Clock) -> Metrics:
        steps = replay.latest(clock.step - clock.previous)
        kl, metrics = kl_from_reference(self.policy, steps)
        advantage = self.advantage(steps, *reward.components(steps), kl)

        real = replay.real(steps.id.flatten())
        steps, advantage = steps.flatten()[real], advantage[real]
        scores = self.policy.score(steps.obs, steps.action)
        manager, worker = self._levels(scores)
        optimiser, logp = self.optimiser, self.manager_weight * manager + worker
        if self.manager_optimiser is not None:
            turns = (optimiser, worker), (self.manager_optimiser, self.manager_weight * manager)
            optimiser, logp = turns[self.updates % 2]
            optimiser.reset()
        entropy = scores.total(scores.entropy).mean()
        loss = -(logp * advantage).mean() - self.ent_coef * entropy
        optimiser.minimise(loss, *self.limits)
        self.updates += 1

        observe(steps.obs, self.policy)
        self.policy.anneal(clock.progress)
        return metrics | {"algo/policy_loss": loss.detach(), "algo/entropy": entropy.detach()}

    def advantage(self, steps: Transitions, rewards: Tensor, weights: Tensor, kl: Tensor) -> Tensor:
        """Each of the [time, env, C] rewards is discounted and standardised, and then weighted."""
        ended = steps.terminated | steps.truncated
        returns = discounted_returns(torch.cat([rewards, kl[..., None]], -1), ended, self.gamma)
        gains, cost = returns.flatten(0, 1).split([len(weights), 1], -1)
        if self.standardise:
            gains, cost = standardise_each(gains, self.group), cost - cost.mean()
        return gains @ weights - self.kl_coef * cost[:, 0]

    def _levels(self, scores: Scores) -> tuple[Tensor, Tensor]:
        logp = scores.logp * scores.mask
        manager, worker = logp[:, : self.managed].sum(-1), logp[:, self.managed :].sum(-1)
        if self.mean_over_tokens:
            worker = worker / scores.mask[:, self.managed :].sum(-1)
        return manager, worker
