import math

import pytest
import torch

from rlhf_lab import LabError
from rlhf_lab.denoisers.base import MovingAverage, Verdict
from rlhf_lab.denoisers.co_teaching import CoTeaching
from rlhf_lab.denoisers.robust_losses import (
    MAE,
    DrDPO,
    LabelSmoothing,
    TaylorCrossEntropy,
    TruncatedLoss,
)
from tests.helpers import labels_of


def log_probs(*first):
    """[member, label, 1, 2], from each member's chances that the first side wins."""
    chance = torch.tensor(first)
    return torch.stack([chance, 1 - chance], -1).log()[:, :, None]


def first_wins(count):
    return Verdict(torch.tensor([1.0, 0]).expand(1, count, 1, 2), torch.ones(1, count, 1))


@pytest.mark.parametrize(
    ("denoiser", "expected"),
    [
        (MAE(), 0.8),
        (TaylorCrossEntropy(1), 0.8),
        (TaylorCrossEntropy(3), 0.8 + 0.64 / 2 + 0.512 / 3),
        (TaylorCrossEntropy(200), -math.log(0.2)),
    ],
)
def test_the_loss_of_a_label_with_a_chance_of_a_fifth(denoiser, expected):
    assert denoiser.loss(log_probs([0.2]), first_wins(1)).item() == pytest.approx(expected, 1e-5)


def test_adt_leaves_out_a_growing_share_of_the_largest_losses():
    adt, logits = TruncatedLoss(0.5, ramp_updates=2), log_probs([0.9, 0.1, 0.6, 0.3])
    kept = [(adt.loss(logits, first_wins(4)) > 0).flatten().tolist() for _ in range(4)]
    assert kept == [[True] * 4, [True, False, True, True], *[[True, False, True, False]] * 2]
    assert adt.tally(labels_of([0] * 4), first_wins(4)) == (2, 0)


def test_in_co_teaching_a_member_gets_the_labels_that_the_other_finds_easy():
    teaching, labels = CoTeaching(0.5, ramp_epochs=1), labels_of([0, 0, 0, 0])
    logp = log_probs([0.9, 0.8, 0.2, 0.1], [0.1, 0.8, 0.9, 0.2])
    assert teaching.review_members(logp, labels).weight.all()
    verdict = teaching.review_members(logp, labels)
    assert verdict.weight[..., 0].tolist() == [[0, 1, 1, 0], [1, 1, 0, 0]]
    assert verdict.used[:, 0].tolist() == [True, True, True, False]
    assert teaching.tally(labels, verdict) == (2, 0)
    assert verdict.batch(torch.tensor([[2, 0], [2, 0]])).weight[..., 0].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(LabError, match="two members"):
        teaching.review_members(logp[:1], labels)


def test_a_moving_average_follows_each_label_by_its_id():
    average, again = MovingAverage(0.75), MovingAverage(0.75)
    average.update(torch.tensor([2, 0]), torch.tensor([8.0, 4.0]))
    again.load_state_dict(average.state_dict())
    assert again.update(torch.tensor([5, 2]), torch.tensor([1.0, 0.0])).tolist() == [1, 6]
    assert labels_of([0, 1, 0])[torch.tensor([2, 1])].id.tolist() == [2, 1]


def test_cdpo_and_dr_dpo_on_worked_numbers():
    logits = torch.tensor([[0.8, 0.2], [0.4, 0.6], [0.1, 0.9]]).log()[None, :, None]
    verdict = Verdict(torch.tensor([1.0, 0]).expand_as(logits), torch.tensor([[[1.0], [1], [0]]]))
    smoothed = LabelSmoothing(0.25).loss(logits, verdict)[0, 0, 0]
    assert smoothed.item() == pytest.approx(-0.75 * math.log(0.8) - 0.25 * math.log(0.2))
    for temperature, expected in (1, -math.log(0.6)), (0.5, -0.5 * math.log(0.4)):
        losses = DrDPO(temperature).loss(logits, verdict).flatten().tolist()
        assert losses == pytest.approx([expected, expected, 0])
