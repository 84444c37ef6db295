"""The policy of `algo=cpl`."""

from torch import Tensor

from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Scores
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.policy_ensemble import PolicyEnsemble
from rlhf_lab.policies.control import Categorical, Gaussian

STD = 0.5**0.5  # at which a log-density is minus the squared distance


class EnsemblePolicy(Policy):
    """Acts by the mean output of a `PolicyEnsemble`, and has no other weights.

    Args:
        net: The policies that are fitted to the labels.
    """

    def __init__(self, spec: Spec, net: PolicyEnsemble) -> None:
        super().__init__()
        self.net, self.feature_size = net, spec.action_size
        self.distribution = Categorical() if spec.choices else Gaussian(spec, STD, learn_std=False)

    def features(self, obs: Tensor) -> Tensor:
        return self.net.outputs(self.net.share(obs)).mean(0)

    def greedy(self, obs: Tensor) -> Tensor:
        return self.distribution.mode(self.features(obs))

    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        return self.distribution.sample(self.features(obs), rng)

    def score(self, obs: Tensor, action: Tensor) -> Scores:
        logp, entropy, penalty = self.distribution.score(outputs := self.features(obs), action)
        return Scores(logp, entropy, logp.new_ones(logp.shape), penalty, outputs)
