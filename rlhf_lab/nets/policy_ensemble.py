"""Policies as a preference model, with no reward network."""

from typing import Annotated

from annotated_types import Gt, Le
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.settings import Count, Positive, Widths
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.ensemble import Ensemble
from rlhf_lab.nets.layers import Normaliser, stacked_mlp


class PolicyEnsemble(Ensemble):
    """Policies that score a segment by the log-probability of its actions (Hejna et al., 2024).

    A step's "reward" is its advantage, temperature · ln π(a|s). For continuous actions ln π is
    minus the squared distance from the policy's action, on a range of -1 to 1.

    Example:
        >>> net = PolicyEnsemble(Spec((3,), choices=2), members=4)
        >>> net.member_rewards(torch.zeros(5, 3), torch.zeros(5).long()).shape
        torch.Size([4, 5])

    Args:
        temperature: The paper's α.
        contrastive_bias: The paper's λ. Below 1, it keeps the policy close to the data.
        normalise: Standardise observations by their statistics in the log.
        tanh_output: Has no effect.
        sparse: Has no effect.
    """

    tasks = ("control",)
    idle_settings = ("tanh_output", "sparse")
    batch_limit = 8192

    def __init__(
        self,
        spec: Spec,
        members: Count = 4,
        hidden: Widths = (32, 32),
        temperature: Positive = 0.3,
        contrastive_bias: Annotated[float, Gt(0), Le(1)] = 0.5,
        normalise: bool = True,
        tanh_output: bool = False,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        self.members, self.temperature = members, temperature
        self.contrastive_bias, self.actions = contrastive_bias, ActionSpace(spec)
        self.normaliser = Normaliser(spec.obs_shape[0]) if normalise else nn.Identity()
        self.mlp = stacked_mlp(members, spec.obs_shape[0], hidden, "relu", spec.action_size)

    def outputs(self, obs: Tensor) -> Tensor:
        """Each member's actions, or their logits: [E, B, features] to [E, B, action size]."""
        return self.mlp(self.normaliser(obs))

    def log_policy(self, obs: Tensor, action: Tensor) -> Tensor:
        """[E, B], for each member's own batch."""
        outputs, taken = self.outputs(obs), self.actions.features(action)
        if self.actions.choices:
            return (outputs.log_softmax(-1) * taken).sum(-1)
        return -(outputs - taken).square().sum(-1)

    def rewards(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.temperature * self.log_policy(obs, action)

    def regulariser(self, logits: Tensor, target: Tensor) -> Tensor:
        """The paper's loss, -ln σ(A⁺ - λ·A⁻), less the same with λ = 1.

        It stays outside the denoiser's loss. A robust loss gives up on labels that the policy
        fits badly, and would then let it leave the data too. A doubtful target, which pulls less,
        is held back less.
        """
        others = logits.flip(-1)
        biased, plain = (
            functional.logsigmoid(logits - x * others) for x in (self.contrastive_bias, 1)
        )
        return target.diff().abs()[..., 0] * (target * (plain - biased)).sum(-1)
