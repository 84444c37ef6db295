"""A trainer that chooses its own regularisation, from the labels alone."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import Labels, Metrics, Segments
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Denoiser, Verdict, accept
from rlhf_lab.rewards.trainer import PENALTY_LABELS, RewardTrainer, count_verdicts
from rlhf_lab.votes.label_model import LabelModel
from rlhf_lab.votes.table import VoteTable

log = logging.getLogger(__name__)

SHARES = 1, 1 / 4, 1 / 16  # of `penalty` or `weight_decay`, for each candidate
PIECE = 32  # items to sum at a time, since a sum first widens each byte to eight
NEARLY_RANDOM = 0.8  # of the error rate of guessing
MIN_EVIDENCE_GAIN = 1.0  # the nats by which a candidate must beat the next simpler one


class CrossValidation(RewardTrainer):
    """Each member is kept from one fold of the labels, so that its view of those is honest.

    A copy of the ensemble is trained at each strength, all through the run. After a round, the
    network holds the copy that explains the held-out labels best.

    Example:
        `python train.py reward_model=adaptive`
    """

    saved = ("candidates",)
    candidates: Sequence[list[Tensor]] = ()  # each one's weights and optimiser state

    @property
    def idle_settings(self) -> tuple[str, ...]:  # type: ignore[override]
        return "min_epochs", "stop_accuracy", "weight_decay" if self.net.sparse else "penalty"

    def set_rounds(self, rounds: int) -> None:
        super().set_rounds(rounds)
        # The penalty keeps the other networks, such as a text model, from learning.
        sparse = self.net.sparse
        self.most_penalty = self.penalty if sparse else 0.0
        self.most_decay = 0.0 if sparse else self.optimiser.weight_decay
        self.optimiser.weight_decay = self.most_decay  # a warm start comes before any `fit`
        if self.net.members < 2:
            raise LabError(
                "Each member holds out a fold, so reward_model.net.members must be 2 or more."
            )
        self.holds_out = not any(hasattr(weight, "own_lr") for weight in self.optimiser.parameters)
        if not self.holds_out:
            log.warning(
                "The members share the encoder, which is fine-tuned on every fold. So no label "
                "is quite held out, and the noise may be underestimated."
            )

    def predict(self, labels: Labels) -> Tensor:
        return self.held_out(labels.items, self.folds(labels.items))

    def fit(self, labels: Labels) -> Metrics:
        self.denoiser.prepare()
        self.any_vetted = bool(labels.vetted.any())
        fold, start = self.folds(labels.items), (self.updates, self.epochs)
        verdict = self._judge(labels, self.held_out(labels.items, fold))
        trained, tried = [], []
        varied = self.most_penalty or self.most_decay or len(self.candidates) > 1
        shares = SHARES if varied else SHARES[-1:]  # with no regularisation, they would be alike
        states = self.candidates or [self._state()] * len(shares)
        for share, state in zip(shares, states, strict=True):
            self._load(state)
            self.optimiser.weight_decay = share * self.most_decay
            self.round_penalty = share * self.most_penalty * PENALTY_LABELS / len(labels)
            self.updates, self.epochs = start
            verdict = (
                accept(labels)
                if share == SHARES[-1] and self._labels_look_random(labels, verdict)
                else verdict
            )
            metrics = self._train(labels, verdict, fold) | {"reward/regularisation": share}
            trained.append(self._state())
            tried.append((metrics, self.held_out(labels.items, fold)))
        self.candidates, best = trained, 0
        votes = VoteTable.from_labels(replace(labels, vetted=torch.zeros_like(labels.vetted)))
        if votes.counts.any():
            evidence = [self._evidence(logp, votes, verdict) for _, logp in tried]
            best = max(range(len(tried)), key=lambda at: evidence[at] - MIN_EVIDENCE_GAIN * at)
        self._load(trained[best])
        metrics, logp = tried[best]
        metrics |= count_verdicts(self.denoiser, labels, self._judge(labels, logp))
        return metrics | self.denoiser.metrics() | self.augmentation.metrics()

    def folds(self, items: Segments) -> Tensor:
        """[B]: the member that is kept from each item."""
        return folds(items, self.net.members)

    def held_out(self, items: Segments, fold: Tensor) -> Tensor:
        """Log-probabilities, [B, P, K], each from the member that never saw that item."""
        order = fold.argsort(stable=True)
        own = order.split(torch.bincount(fold, minlength=self.net.members).tolist())
        rows = _filled(own, max(map(len, own)), order)
        size = max(1, self.net.batch_limit // items.mask.shape[1:].numel())
        with torch.no_grad():
            logits = torch.cat([self.net.logits(items[r]) for r in rows.split(size, 1)], 1)
        found = torch.cat([logits[member, : len(mine)] for member, mine in enumerate(own)])
        return found[order.argsort()].log_softmax(-1)

    @property
    def _uses_checks(self) -> bool:
        """Whether checks have set the targets, which then stand in for the labels."""
        return isinstance(self.denoiser, Adaptive) and self.denoiser.plain_loss

    def _evidence(self, logp: Tensor, votes: VoteTable, verdict: Verdict) -> float:
        if self._uses_checks:
            return -float(Denoiser().loss(logp, verdict).sum())
        with torch.device("cpu"):
            return LabelModel(votes, votes.for_items(logp.flatten(0, 1).cpu().numpy())).evidence

    def _labels_look_random(self, labels: Labels, verdict: Verdict) -> bool:
        """Labels look random to a model that has yet to learn, and random labels teach nothing.

        To break that circle, the least regularised candidate then believes them all.
        """
        guessing = 1 - 1 / labels.target.shape[-1]
        own = verdict.target.gather(-1, labels.target.argmax(-1, keepdim=True))
        doubt = 1 - own[labels.in_doubt].mean()
        mixture = isinstance(self.denoiser, Adaptive) and not self._uses_checks
        return mixture and bool(doubt > NEARLY_RANDOM * guessing)

    def _train(self, labels: Labels, verdict: Verdict, fold: Tensor) -> Metrics:
        used = verdict.used.any(-1).nonzero()[:, 0]
        own = [used[fold[used] != member] for member in range(self.net.members)]
        stop = self.updates + (self.max_updates or math.inf)
        for _ in range(self.max_epochs):
            shuffled = [rows[self.rng.permutation(len(rows))] for rows in own]
            orders = _filled(shuffled, max(map(len, own)), used)
            loss, accuracy = self._train_epoch(labels, verdict, orders, stop)
            if self.updates >= stop:
                break
        return {"reward/loss": loss, "reward/accuracy": accuracy}

    def _tensors(self) -> list[Tensor]:
        return [*self.optimiser.parameters, *self.optimiser.state_dict()["moments"]]

    def _state(self) -> list[Tensor]:
        return [tensor.detach().clone() for tensor in self._tensors()]

    @torch.no_grad()
    def _load(self, state: list[Tensor]) -> None:
        for tensor, value in zip(self._tensors(), state, strict=True):
            tensor.copy_(value)


def folds(items: Segments, count: int) -> Tensor:
    """By content, so that an item keeps its fold, and shares it with its repeats and its mirror."""
    total = torch.zeros(len(items), dtype=torch.long, device=items.obs.device)
    for values in items.obs, items.action:
        pieces = values.flatten(1).contiguous().view(torch.uint8).split(PIECE)
        total += torch.cat([piece.sum(1) for piece in pieces])
    return total * 2654435761 // 2**16 % count


def _filled(rows: Sequence[Tensor], size: int, spare: Tensor) -> Tensor:
    """[E, size]: each member's rows, repeated to one length. One with none takes the spare ones."""
    chosen = (own if len(own) else spare for own in rows)
    return torch.stack([own.repeat(-(-size // max(len(own), 1)))[:size] for own in chosen])
