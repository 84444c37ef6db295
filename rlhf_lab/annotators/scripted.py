"""A simulated annotator."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.parts import Annotator, Needs
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.settings import Natural
from rlhf_lab.core.spec import REWARDED, Spec
from rlhf_lab.noise.base import Noise, Truth, prefer_higher


class ScriptedAnnotator(Annotator):
    """Prefers the higher true return, and then errs as its noise model says: B-Pref (Lee et al.,
    2021).

    Its first `vetted` answers are corrected, and their errors go into a confusion matrix.
    """

    needs: ClassVar[Needs] = dict.fromkeys(
        ["episodes", REWARDED], "Its labels must come from files: use annotator=file."
    )
    saved = ("noise_model", "to_vet", "counts")

    def __init__(
        self, spec: Spec, ground_truth: GroundTruth, noise_model: Noise, vetted: Natural = 0
    ) -> None:
        self.ground_truth, self.noise_model = ground_truth, noise_model
        self.segment_share = spec.segment_steps / spec.episode_steps
        self.answers: list[Labels] = []
        self.to_vet = vetted
        self.counts = torch.zeros(2, 2, device=ground_truth.rewards.device) if vetted else None

    def ask(self, items: Segments) -> None:
        rewards = self.ground_truth.segment_rewards(items)
        if items.terminated is not None:  # a myopic teacher counts back from a pair's last step
            steps = rewards.shape[-1]
            real = items.mask.sum(-1).amax(-1)[:, None, None]
            places = (torch.arange(steps, device=real.device) + real) % steps
            rewards = torch.take_along_dim(rewards, places, -1)
        typical = self.ground_truth.recent_return() * self.segment_share
        truth = self.noise_model.perceive(Truth(rewards, rewards.sum(-1), typical))
        answered, nobody = torch.ones_like(items.mask[:, :1, 0]), torch.zeros_like(items.id[:, 0])
        labels = Labels(items, prefer_higher(truth.scores), answered, nobody, nobody.bool())
        labels = self.noise_model(labels, truth)

        kept = labels.mask.any(-1)
        if kept.any():
            right = prefer_higher(truth.returns)[kept]
            labels = self._vet(labels[kept], right) if self.to_vet else labels[kept]
            self.ground_truth.record_labels(labels.decided & ((labels.target * right).sum(-1) == 0))
            self.answers.append(labels)

    def collect(self) -> Labels | None:
        return self.answers.pop(0) if self.answers else None

    def confusions(self, full: bool = False) -> Tensor | None:
        return self.counts

    def _vet(self, labels: Labels, right: Tensor) -> Labels:
        assert self.counts is not None
        vetted = torch.arange(len(labels), device=right.device) < self.to_vet
        self.to_vet = max(0, self.to_vet - len(labels))
        counted = vetted[:, None] & labels.decided & (right.amax(-1) == 1)
        self.counts = self.counts + right[counted].T @ labels.target[counted]
        target = torch.where(vetted[:, None, None], right, labels.target)
        return replace(labels, target=target, vetted=vetted)
