"""The policy of `algo=cpl`."""

from torch import Tensor, nn

from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.policy_ensemble import PolicyEnsemble
from rlhf_lab.policies.control import Categorical, Gaussian, HeadPolicy

STD = 0.5**0.5  # at which a log-density is minus the squared distance


class EnsemblePolicy(HeadPolicy):
    """Acts by the mean output of a `PolicyEnsemble`, and has no other weights."""

    def __init__(self, spec: Spec, net: PolicyEnsemble) -> None:
        super().__init__()
        self.net, self.head, self.feature_size = net, nn.Identity(), spec.action_size
        self.distribution = Categorical() if spec.choices else Gaussian(spec, STD, learn_std=False)

    def features(self, obs: Tensor) -> Tensor:
        return self.net.outputs(self.net.share(obs)).mean(0)
