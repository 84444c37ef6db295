"""How a reward model treats its labels. To add a loss, subclass `Denoiser`."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rlhf_lab.core.parts import Part
from rlhf_lab.core.preference_model import log_mean
from rlhf_lab.core.records import Labels, Metrics, Record
from rlhf_lab.core.state import State
from rlhf_lab.votes.assessment import Assessment


@dataclass(frozen=True)
class Verdict(Record):
    """What to train on for one epoch. The stored labels never change.

    Args:
        target: [label, position, choice].
        weight: [label, position], or [member, label, position] to give each member its own. A
            label of weight 0 is left out.
        id: [label]. The trainer fills it in from the labels, for `Denoiser.loss` to read.
        annotator: [label]. Likewise.
    """

    target: Tensor
    weight: Tensor
    id: Tensor | None = None
    annotator: Tensor | None = None

    @property
    def used(self) -> Tensor:
        """[label, position]: whether any member trains on it."""
        return (self.weight > 0).view(-1, *self.target.shape[:-1]).any(0)

    def batch(self, rows: Tensor) -> "Verdict":
        """For each member's own rows, [member, batch]. Every tensor gains that shape."""
        if self.weight.ndim < self.target.ndim:
            return self[rows]
        weights = self.weight.expand(len(rows), -1, -1)
        own = torch.take_along_dim(weights, rows[..., None], 1)
        return replace(replace(self, weight=self.weight[0])[rows], weight=own)


class Denoiser(Part):
    """Believes every label, which makes it the Bradley-Terry model (Christiano et al., 2017).

    Override `loss` to change the loss, and `review` or `review_members` to reweigh or relabel
    before each epoch. Vetted labels bypass a denoiser: it sees them as unanswered, and they get
    the plain loss. A preference has one position and two choices.

    Example:
        ```python
        class Trim(Denoiser):
            def review(self, logp, labels):
                likely = cross_entropy(logp, labels.target) < 1
                return Verdict(labels.target, weight=(labels.mask & likely).float())


        reward = rlhf_lab.fit_reward(data, method=Trim())
        ```
    """

    matrix: Tensor | None = None  # [choice, choice], for one that assumes how labels are confused
    noise_rate: float | None = None  # for one that estimates it
    rates: Tensor | None = None  # and each annotator's
    rate_intervals: Tensor | None = None  # [annotators, 2], at 95%
    capturable = True  # False if `loss` counts or draws, which `compile=true` cannot capture

    @property
    def reviews(self) -> bool:
        """False if it has no use for the model's predictions, which then need not be made."""
        own = type(self)
        return (own.review, own.review_members) != (Denoiser.review, Denoiser.review_members)

    @property
    def filters(self) -> bool:
        """Whether it is meant to drop or flip labels, so that a run should say if it never did."""
        return self.reviews

    def prepare(self) -> None:
        """Called before each round of fitting."""

    def review(self, logp: Tensor, labels: Labels) -> Verdict:
        """Judge the labels, given the log of the members' mean probability of each choice.

        `logp` is [label, position, choice].
        """
        return accept(labels)

    def review_members(self, logp: Tensor, labels: Labels) -> Verdict:
        """As `review`, given each member's log-probabilities: [member, label, position, choice]."""
        return self.review(log_mean(logp), labels)

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        """The loss, [member, batch, position], of logits [member, batch, position, choice].

        Each member has a batch of its own, and the verdict's tensors lead with [member, batch].
        """
        return verdict.weight * cross_entropy(logits.log_softmax(-1), verdict.target)

    def tally(self, labels: Labels, verdict: Verdict) -> tuple[Tensor, Tensor]:
        """How many labels its latest verdict drops, and flips, for the average member."""
        used = (verdict.weight > 0).view(-1, *labels.mask.shape)
        flipped = used & labels.in_doubt & (verdict.target.argmax(-1) != labels.target.argmax(-1))
        return (labels.mask & ~used).sum() // len(used), flipped.sum() // len(used)

    def p_wrong(self, logp: Tensor, labels: Labels) -> Tensor:
        """The chance that each label is wrong, [label, position]. Here, the model's own doubt."""
        return 1 - (logp.exp() * labels.target).sum(-1)

    def assess(self, logp: Tensor, labels: Labels, held_out: bool) -> Assessment:
        """What a run reports of its labels. Those whose `logp` is NaN are not judged."""
        judged = labels.in_doubt & ~logp[..., 0].isnan()
        chances = self.p_wrong(logp.nan_to_num(), labels).masked_fill(~judged, torch.nan)
        chances = chances.masked_fill(labels.vetted[:, None] & labels.mask & ~labels.tied, 0)
        if not judged.any():
            return Assessment(chances)
        disputed = float((logp.argmax(-1) != labels.target.argmax(-1))[judged].double().mean())
        return Assessment(
            chances, disputed if self.noise_rate is None else self.noise_rate, held_out
        )

    def metrics(self) -> Metrics:
        """Numbers to log after each round of fitting, such as `{"denoiser/threshold": 0.4}`."""
        return {}


class MovingAverage:
    """A moving average for each label, which outlasts the rounds. Name it in `saved`.

    Example:
        ```python
        smoothed = self.losses.update(labels.id, cross_entropy(logp, labels.target))
        ```

    Args:
        momentum: The share of the old average that is kept. A label's first value starts it.
    """

    def __init__(self, momentum: float = 0.9) -> None:
        self.momentum = momentum
        self.values = torch.zeros(0)  # NaN for labels not yet seen

    def update(self, ids: Tensor, values: Tensor) -> Tensor:
        """Takes values [label, ...] for the labels with these ids, and returns their averages."""
        held = self.values.to(values).view(-1, *values.shape[1:])
        room = max(0, int(ids.max()) + 1 - len(held))
        self.values = torch.cat([held, values.new_full((room, *values.shape[1:]), torch.nan)])
        moved = torch.lerp(values, self.values[ids], self.momentum)
        self.values[ids] = torch.where(moved.isnan(), values, moved).detach()
        return self.values[ids]

    def state_dict(self) -> State:
        return {"values": self.values}

    def load_state_dict(self, state: State) -> None:
        self.values = state["values"]


def accept(labels: Labels) -> Verdict:
    """The verdict that believes every label."""
    return Verdict(labels.target, labels.mask.to(labels.target.dtype), labels.id, labels.annotator)


def cross_entropy(logp: Tensor, target: Tensor) -> Tensor:
    """-Σ target·logp, over the last dimension."""
    return -(target * logp).sum(-1)
