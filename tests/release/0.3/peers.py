# peers.py
from rlhf_lab.denoisers.base import Denoiser, MovingAverage, Verdict, cross_entropy


class Peers(Denoiser):
    saved = ("losses",)

    def __init__(self, keep: float):
        self.keep, self.losses = keep, MovingAverage(momentum=0.7)

    def review_members(self, logp, labels):
        now = cross_entropy(logp, labels.target).transpose(0, 1)  # [label, member, position]
        neighbours = self.losses.update(labels.id, now).roll(1, dims=1)
        easy = neighbours <= neighbours.quantile(self.keep, dim=0)
        return Verdict(labels.target, weight=(easy.transpose(0, 1) & labels.mask).float())
