"""Fits a preference model to labels."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import torch
from annotated_types import Ge, Lt
from torch import Tensor

from rlhf_lab.core.errors import LabError, check_shape
from rlhf_lab.core.parts import Part
from rlhf_lab.core.preference_model import PreferenceModel
from rlhf_lab.core.records import Labels, Metrics, Segments
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, NonNegative, Positive, Probability
from rlhf_lab.denoisers.base import Denoiser, Verdict, accept
from rlhf_lab.nets.optimiser import Optimiser
from rlhf_lab.rewards.augmentation import Augmentation
from rlhf_lab.votes.assessment import Assessment

VERDICTS = "denoiser/kept", "denoiser/dropped", "denoiser/flipped"
PENALTY_LABELS = 1000  # `penalty` is for this many. Like a prior, it counts for less among more


class RewardTrainer(Part):
    """Fits a model in rounds of epochs, as in B-Pref (Lee et al., 2021).

    Before each epoch the denoiser reviews all the labels, and each member then meets them in an
    order of its own.

    Example:
        ```python
        trainer = RewardTrainer(RewardEnsemble(data.spec), Rime(), Stream(0))
        metrics = trainer.fit(data.labels())  # one round
        ```

    Args:
        net: The model.
        denoiser: Decides what to make of each label.
        augmentation: Adds to the labelled pairs, as SURF does.
        lr_warmup: Raise it from 0 at the start, as RIME does, for longer the more rounds there are.
        penalty: The coefficient of the model's `complexity` in the loss. Beyond 1,000 labels it
            falls in proportion to their number.
    """

    saved: ClassVar[tuple[str, ...]] = (
        *("denoiser", "augmentation", "optimiser", "rng"),
        *("updates", "epochs"),
    )
    holds_out = False  # whether `predict` is by members that were not fitted to the label

    def __init__(
        self,
        net: PreferenceModel,
        denoiser: Denoiser,
        rng: Stream,
        augmentation: Augmentation | None = None,
        lr: Positive = 3e-3,
        lr_warmup: bool = False,
        weight_decay: NonNegative = 8.0,
        batch_size: Count = 128,
        max_epochs: Count = 30,
        min_epochs: Count = 1,
        max_updates: Count | None = 30,
        stop_accuracy: Probability = 1.0,
        label_smoothing: Annotated[float, Ge(0), Lt(0.5)] = 0.0,
        max_grad_norm: Positive | None = None,
        penalty: NonNegative = 0.0,
        lr_warmup_unit: Literal["epoch", "update"] = "epoch",
    ) -> None:
        if min_epochs > max_epochs:
            raise LabError(f"min_epochs ({min_epochs}) cannot be above max_epochs ({max_epochs}).")
        if lr * weight_decay >= 1:
            raise LabError("lr * weight_decay must be below 1, or each step wipes the weights out.")
        self.net, self.denoiser, self.rng = net, denoiser, rng
        self.augmentation = augmentation or Augmentation()
        self.captured = ("_step",) if denoiser.capturable and self.augmentation.capturable else ()
        self.lr, self.lr_warmup, self.batch_size = lr, lr_warmup, batch_size
        self.max_epochs, self.min_epochs = max_epochs, min_epochs
        self.max_updates, self.stop_accuracy = max_updates, stop_accuracy
        self.label_smoothing, self.max_grad_norm = label_smoothing, max_grad_norm
        self.optimiser = Optimiser(net.parameters(), lr, weight_decay)
        self.penalty = self.round_penalty = penalty
        self.lr_warmup_unit = lr_warmup_unit
        self.updates = self.epochs = self.warmup_length = 0

    def set_rounds(self, rounds: int) -> None:
        """Called once, with the number of rounds to come."""
        if self.lr_warmup:
            self.warmup_length = math.floor(rounds * max(self.min_epochs - 2, 1) / 3 + 0.5)

    def predict(self, labels: Labels) -> Tensor:
        """The log-probabilities, [B, P, K], by which to judge these labels once they are fitted."""
        return self.net.mean_log_probs(labels.items)

    def assess(self, labels: Labels, most: int | None = None) -> Assessment:
        """A model that holds no labels out judges only the first `most` that are in doubt."""
        if most is None or self.holds_out:
            return self.denoiser.assess(self.predict(labels), labels, self.holds_out)
        rows = labels.in_doubt.any(-1).nonzero()[:most, 0]
        logp = torch.full_like(labels.target, torch.nan)
        if len(rows):
            logp[rows] = self.predict(labels[rows])
        return self.denoiser.assess(logp, labels, held_out=False)

    def fit(self, labels: Labels) -> Metrics:
        """One round."""
        stop = self.updates + (self.max_updates or math.inf)
        self.denoiser.prepare()
        self.any_vetted = bool(labels.vetted.any())
        self.round_penalty = self.penalty * PENALTY_LABELS / max(len(labels), PENALTY_LABELS)
        for epochs in range(1, self.max_epochs + 1):
            verdict = self._review(labels)
            if epochs <= self.min_epochs // 2:
                verdict = self._believe_endings(labels, verdict)
            used = verdict.used.any(-1).nonzero()[:, 0]
            orders = [used[self.rng.permutation(len(used))] for _ in range(self.net.members)]
            loss, accuracy = self._train_epoch(labels, verdict, torch.stack(orders), stop)
            if self.updates >= stop or (
                epochs >= self.min_epochs and accuracy > self.stop_accuracy
            ):
                break
        fitted: Metrics = {
            "reward/loss": loss,
            "reward/accuracy": accuracy,
            "reward/passes": epochs,
        }
        fitted |= count_verdicts(self.denoiser, labels, verdict)
        return fitted | self.denoiser.metrics() | self.augmentation.metrics()

    def _review(self, labels: Labels) -> Verdict:
        if not self.denoiser.reviews or labels.vetted.all():
            return accept(labels)
        return self._judge(labels, self.net.log_probs(labels.items))

    def _believe_endings(self, labels: Labels, verdict: Verdict) -> Verdict:
        """A model that knows only the pit is sure that the goal is as bad, and would never train
        on a label that says otherwise."""
        if labels.items.terminated is None or not self.net.endings:
            return verdict
        return _believed(labels, verdict, labels.items.terminated.any(-1, keepdim=True))

    def _judge(self, labels: Labels, logp: Tensor) -> Verdict:
        """`logp` is each member's, [E, B, P, K], or one prediction for each label, [B, P, K]."""
        vetted = labels.vetted[:, None]
        doubtful = replace(labels, mask=labels.mask & ~vetted)
        verdict = self.denoiser.review_members(logp.view(-1, *labels.target.shape), doubtful)
        return _believed(labels, verdict, vetted)

    def _train_epoch(
        self, labels: Labels, verdict: Verdict, orders: Tensor, stop: float
    ) -> tuple[Tensor, Tensor]:
        """Each member meets the labels in its own of the orders. Returns mean loss and accuracy."""
        totals = verdict.weight.new_zeros(4)
        for start in range(0, orders.shape[1], self.batch_size):
            if self.updates >= stop:
                break
            rows = orders[:, start : start + self.batch_size]
            items = self.augmentation.examples(labels.items, rows)
            totals += self._update(items, verdict.batch(rows), labels.vetted[rows])
        self.epochs += 1
        loss, seen, agreed, decided = totals
        return loss / seen.clamp(min=1), agreed / decided.clamp(min=1)

    def _update(self, items: Segments, verdict: Verdict, vetted: Tensor) -> Tensor:
        done = self.epochs if self.lr_warmup_unit == "epoch" else self.updates
        self.optimiser.lr = self.lr * (
            done / self.warmup_length if done < self.warmup_length else 1
        )
        if self.compiled:
            items, verdict, vetted = _padded(items, verdict, vetted, self.batch_size)
        self.updates += 1
        penalty = float(self.round_penalty) or None
        return self._step(items, verdict, vetted if self.any_vetted else None, penalty)

    def _step(
        self, items: Segments, verdict: Verdict, vetted: Tensor | None, penalty: float | None
    ) -> Tensor:
        """Returns the summed loss, and the counts of labels used, agreed with and decided."""
        choices = verdict.target.shape[-1]
        margin = self.label_smoothing * (1 - choices * verdict.target) / (choices - 1)
        logits, used = self.net.logits(items), verdict.weight > 0
        softened = replace(verdict, target=verdict.target + margin)
        losses = self.denoiser.loss(logits, softened)
        check_shape(self.denoiser, "loss", losses, logits.shape[:-1], "[member, batch, position]")
        if vetted is not None:
            losses = torch.where(vetted[..., None], Denoiser().loss(logits, softened), losses)
        if (extra := self.net.regulariser(logits, softened.target)) is not None:
            losses = losses + verdict.weight * extra
        mean = losses.sum((1, 2)) / used.sum((1, 2)).clamp(min=1)
        loss = mean.sum() + self.augmentation.extra_loss()
        if penalty is not None:
            loss = loss + penalty * self.net.complexity()
        self.optimiser.minimise(loss, self.max_grad_norm)

        decided = used & (verdict.target.amax(-1) > 1 / choices)
        agreed = decided & (logits.argmax(-1) == verdict.target.argmax(-1))
        return torch.stack([losses.detach().sum(), used.sum(), agreed.sum(), decided.sum()])


def _believed(labels: Labels, verdict: Verdict, which: Tensor) -> Verdict:
    """The verdict, but with the labels marked in `which`, [B, 1], as they were given."""
    given = accept(labels)
    return replace(
        given,
        target=torch.where(which[..., None], given.target, verdict.target),
        weight=torch.where(which, given.weight, verdict.weight),
    )


def _padded(
    items: Segments, verdict: Verdict, vetted: Tensor, size: int
) -> tuple[Segments, Verdict, Tensor]:
    """Fills a short batch up with repeats of weight 0, so that every batch has one shape."""
    if (count := vetted.shape[1]) == size:
        return items, verdict, vetted
    columns = torch.arange(size, device=vetted.device)
    repeats = columns % count
    items, verdict, vetted = items[:, repeats], verdict[:, repeats], vetted[:, repeats]
    return items, replace(verdict, weight=verdict.weight * (columns < count)[:, None]), vetted


def count_verdicts(denoiser: Denoiser, labels: Labels, verdict: Verdict) -> Metrics:
    dropped, flipped = denoiser.tally(labels, verdict)
    return dict(
        zip(VERDICTS, (labels.mask.sum() - dropped - flipped, dropped, flipped), strict=True)
    )
