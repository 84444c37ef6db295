"""A loss for labels whose reliability is known."""

from torch import Tensor

from rlhf_lab.labels.denoiser import Denoiser, Verdict


class Evidence(Denoiser):
    """A target is the likelihood L of the votes under each choice, and the loss -ln Σ_k p_k·L_k.

    For one vote that is wrong with probability ε, L is (1 - ε, ε). The loss is then bounded, so a
    label that the model is sure to be wrong stops pulling at it.
    """

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        return -verdict.weight * (logits.softmax(-1) * verdict.target).sum(-1).log()
