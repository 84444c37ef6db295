"""Contrastive preference learning."""

from typing import ClassVar, cast

import torch

from rlhf_lab.core.capabilities import FitsOffline, Logged
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Annotator, Needs, OfflineAlgo, Policy, RewardModel
from rlhf_lab.core.records import Metrics
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Natural, Positive
from rlhf_lab.core.spec import LOGGED, VECTORS
from rlhf_lab.nets.layers import observe
from rlhf_lab.nets.optimiser import Optimiser
from rlhf_lab.nets.policy_ensemble import PolicyEnsemble


class CPL(OfflineAlgo):
    """Contrastive preference learning (Hejna et al., 2024; arXiv:2310.13639).

    A run's first step clones the logged behaviour. In each later one the reward model's trainer and
    denoiser fit the policy itself to the labels, in the place of a reward network.

    Args:
        policy: Acts by `net`.
        bc_updates: Updates of behaviour cloning. With 0, the first step is on the labels too.
    """

    needs: ClassVar[Needs] = dict.fromkeys([LOGGED, VECTORS], "Use algo=awr, or env=offline.")
    needs_labels = True

    def __init__(
        self,
        policy: Policy,
        rng: Stream,
        net: PolicyEnsemble,
        env: Logged,
        annotator: Annotator,
        bc_updates: Natural = 1000,
        bc_batch_size: Count = 256,
        bc_lr: Positive = 3e-3,
    ) -> None:
        if annotator.takes_questions:
            raise LabError("algo=cpl asks no questions. Use annotator=file annotator.path=FILE.")
        if not isinstance(net, PolicyEnsemble):
            raise LabError("algo=cpl fits a policy to the labels. Leave reward_net= out.")
        super().__init__(policy, rng)
        self.net, self.bc_updates = net, bc_updates
        self.bc_batch_size, self.bc_lr = bc_batch_size, bc_lr
        self.obs, self.actions = (torch.from_numpy(x).to(rng.device) for x in env.logged_steps())
        self.idle_settings = () if bc_updates else ("bc_batch_size", "bc_lr")
        observe(self.obs, net)

    def epoch(self, reward: RewardModel, clock: Clock) -> Metrics:
        if clock.previous == 0 and self.bc_updates:
            return self._clone()
        return cast(FitsOffline, reward).fit_epoch()

    def _clone(self) -> Metrics:
        optimiser = Optimiser(self.net.parameters(), self.bc_lr)
        for _ in range(self.bc_updates):
            rows = self.rng.integers(len(self.obs), self.net.members, self.bc_batch_size)
            losses = -self.net.log_policy(self.obs[rows], self.actions[rows]).mean(1)
            optimiser.minimise(losses.sum())
        return {"algo/bc_loss": losses.detach().mean()}
