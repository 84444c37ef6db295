# mixture.py
from rlhf_lab.core.settings import Probability
from rlhf_lab.denoisers.base import Denoiser, Verdict, cross_entropy


class Mixture(Denoiser):
    def __init__(self, assumed_rate: Probability):
        self.rate = assumed_rate

    def loss(self, logits, verdict):
        probs = logits.softmax(-1)
        observed = (1 - self.rate) * probs + self.rate * probs.flip(-1)
        return verdict.weight * cross_entropy(observed.log(), verdict.target)


class Trim(Denoiser):
    def review(self, logp, labels):
        likely = cross_entropy(logp, labels.target) < 1
        return Verdict(labels.target, weight=(labels.mask & likely).float())
