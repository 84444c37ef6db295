"""The policy of a classifier, or of a reward model that is trained on its own."""

from pathlib import Path

from torch import Tensor

from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Scores
from rlhf_lab.core.rng import Stream
from rlhf_lab.nets.scorer import Scorer
from rlhf_lab.nets.text import Classifier


class BestAnswer(Policy):
    """Has no weights: it gives the answer that the reward network scores highest."""

    def __init__(self, reward_net: Classifier | Scorer) -> None:
        super().__init__()
        self.best = reward_net.best
        self.export_net = reward_net.export

    def export(self, folder: Path) -> None:
        self.export_net(folder)

    def greedy(self, obs: Tensor) -> Tensor:
        return self.best(obs)

    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        action = self.best(obs)
        return action, action.float() * 0

    def features(self, obs: Tensor) -> Tensor:
        return obs.new_zeros(len(obs), 0).float()

    def score(self, obs: Tensor, action: Tensor) -> Scores:
        logp = (action == self.best(obs)).float().log()
        zeros = logp.new_zeros(logp.shape)
        return Scores(logp, zeros, action >= 0, zeros[:, 0], self.features(obs))
