"""A simulated annotator."""

import torch

from rlhf_lab.core.ledger import Ledger
from rlhf_lab.core.parts import Annotator
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.labels.noise import Noise, Truth, prefer_higher


class ScriptedAnnotator(Annotator):
    """Prefers the higher true return, and then errs as its noise model says."""

    saved = ("noise_model",)

    def __init__(self, spec: Spec, ledger: Ledger, noise_model: Noise) -> None:
        self.ledger, self.noise_model = ledger, noise_model
        self.segment_share = spec.segment_steps / spec.episode_steps
        self.answers: list[Labels] = []

    def ask(self, items: Segments) -> None:
        rewards = self.ledger.segment_rewards(items)
        typical = self.ledger.recent_return() * self.segment_share
        truth = self.noise_model.perceive(Truth(rewards, rewards.sum(-1), typical))
        answered = torch.ones_like(items.mask[:, :1, 0])
        labels = Labels(
            items, prefer_higher(truth.scores), answered, torch.zeros_like(items.id[:, 0])
        )
        labels = self.noise_model(labels, truth)

        wrong = labels.decided & ((labels.target * prefer_higher(truth.returns)).sum(-1) == 0)
        kept = labels.mask.any(-1)
        if kept.any():
            self.ledger.record_labels(wrong[kept])
            self.answers.append(labels[kept])

    def collect(self) -> Labels | None:
        return self.answers.pop(0) if self.answers else None
