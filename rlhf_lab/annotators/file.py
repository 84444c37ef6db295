"""Labels that were given before the run."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.ledger import Ledger
from rlhf_lab.core.parts import Annotator, Env, Needs
from rlhf_lab.core.records import Corpus, Labels, Segments
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.labels.noise import Noise, Truth


class FileAnnotator(Annotator):
    """Hands over the labels in the environment's files, the noisy ones through the noise model."""

    needs: ClassVar[Needs] = {"labelled answers": "Use annotator=scripted."}

    def __init__(self, env: Env, ledger: Ledger, noise_model: Noise, rng: Stream) -> None:
        self.ledger, self.device, self.choices = ledger, rng.device, env.spec.choices
        corpus = env.corpus(noise_model.errs)
        order = rng.child("order", CPU).permutation(len(corpus))  # so that any budget is a sample
        self.corpus = corpus[order].to(rng.device)
        self.noisy = self.corpus.noisy
        self.who = torch.zeros_like(self.noisy[:, 0])
        if noise_model.errs:
            labels = self._labels(self.corpus, self.noisy, self.who)
            nothing = labels.target.new_zeros(len(labels), 0, 0)
            labels = noise_model(labels, Truth(nothing, nothing.sum(-1), math.nan))
            self.noisy = torch.where(labels.mask, labels.target.argmax(-1), -1)
            self.who = labels.annotator
        self.answers: Labels | None = None

    def ask(self, items: Segments) -> None:
        """Files answer no new questions."""

    def recall(self, limit: int | None) -> None:
        clean = int(self.corpus.vetted.sum())
        if limit is not None and limit < clean:
            raise LabError(f"labels.budget={limit} is less than the {clean} of env.clean.")
        rows = torch.cat([self.corpus.vetted.nonzero(), self.corpus.pooled.nonzero()])[:limit, 0]
        corpus = self.corpus[rows]
        given = torch.where(corpus.vetted[:, None], corpus.clean, self.noisy[rows])
        if (corpus.clean[:, 0] >= 0).all():
            self.ledger.record_labels(given != corpus.clean)
        self.answers = self._labels(corpus, given, self.who[rows])

    def collect(self) -> Labels | None:
        answers, self.answers = self.answers, None
        return answers

    def confusions(self, full: bool = False) -> Tensor | None:
        clean = self.corpus.clean
        both = (clean >= 0) & (self.noisy >= 0) & (self.corpus.vetted[:, None] | full)
        if not both.any():
            return None
        cells = torch.bincount((clean * self.choices + self.noisy)[both], minlength=self.choices**2)
        return cells.view(self.choices, -1).float()

    def _labels(self, corpus: Corpus, given: Tensor, who: Tensor) -> Labels:
        """An item is one segment of one step, whose action does not matter."""
        blank = torch.zeros_like(who).view(-1, 1, 1)
        items = Segments(corpus.obs[:, None, None], blank, blank == 0, blank[:, 0])
        target = functional.one_hot(given.clamp(min=0), self.choices).float()
        return Labels(items, target, given >= 0, who, corpus.vetted)
