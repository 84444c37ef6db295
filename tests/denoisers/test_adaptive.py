import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from rlhf_lab.core.records import Labels
from rlhf_lab.core.rng import Stream
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Verdict
from rlhf_lab.votes.label_model import LabelModel
from rlhf_lab.votes.table import VoteTable
from rlhf_lab.votes.words import annotator_table
from tests.helpers import labels_of, pairs_of

COUNT = 4000


def voted(rates, choices=2, blur=0.0, positions=1):
    """A model's predictions, and the labels of annotators who take turns."""
    rng, who = Stream(0), torch.arange(COUNT) % len(rates)
    merit = rng.normal(COUNT, positions, choices)
    wrong = rng.uniform(COUNT, positions) < torch.tensor(rates)[who, None]
    shift = 1 + (rng.uniform(COUNT, positions) * (choices - 1)).long()
    target = functional.one_hot((merit.argmax(-1) + wrong * shift) % choices, choices).float()
    items, everywhere = pairs_of(rng.normal(COUNT, 2, 1)), torch.ones_like(wrong)
    logp = (merit + blur * rng.normal(*merit.shape)).log_softmax(-1)
    return logp, Labels(items, target, everywhere, who, who < 0)


@pytest.mark.parametrize(("choices", "positions"), [(2, 1), (5, 1), (4, 3)])
@pytest.mark.parametrize("rate", [0.0, 0.2, 0.4])
def test_the_rate_is_told_apart_from_the_models_own_mistakes(rate, choices, positions):
    logp, labels = voted([rate], choices, blur=0.5, positions=positions)
    disagreement = (logp.argmax(-1) != labels.target.argmax(-1)).float().mean()
    estimated = float(Adaptive().estimate(logp, labels).rate)
    assert estimated == pytest.approx(rate, abs=0.04)
    assert estimated < disagreement - 0.02


def test_the_estimate_ignores_the_rewards_scale():
    logp, labels = voted([0.3], blur=0.5)
    faint = Adaptive().estimate((logp / 100).log_softmax(-1), labels)
    assert float(faint.rate) == pytest.approx(
        float(Adaptive().estimate(logp, labels).rate), abs=1e-3
    )


def test_each_annotator_gets_a_rate_and_an_adversary_is_heard_in_reverse():
    rates = [0.05, 0.2, 0.1, 0.5, 0.9]
    (logp, labels), denoiser = voted(rates, blur=0.3), Adaptive()
    verdict = denoiser.review(logp, labels)
    assert denoiser.rates.tolist() == pytest.approx(rates, abs=0.04)
    reversed_ = verdict.target.argmax(-1) != labels.target.argmax(-1)
    assert reversed_[labels.annotator == 4].all() and not reversed_[labels.annotator < 3].any()


def test_a_reward_that_is_upside_down_does_not_make_adversaries_of_everyone():
    logp, labels = voted([0.1, 0.1, 0.2])
    assert Adaptive().estimate(logp.flip(-1), labels).annotators[:, 0].max() < 0.5


def test_a_better_model_has_more_evidence():
    def evidence(logp, labels):
        votes = VoteTable.from_labels(labels)
        return LabelModel(votes, votes.for_items(logp[:, 0].numpy())).evidence

    assert evidence(*voted([0.3], blur=0.2)) > evidence(*voted([0.3], blur=1))


def test_the_loss_is_the_mixtures_and_a_tie_gets_the_plain_one():
    logits = torch.tensor([0.0, math.log(3)]).expand(3, 1, 2)  # the second side with chance 3/4
    target = torch.tensor([[0.2, 0.8], [0.8, 0.2], [0.5, 0.5]])[:, None]
    loss = Adaptive().loss(logits, Verdict(target, torch.ones(3, 1)))[:, 0]
    expected = [-math.log(0.65), -math.log(0.35), -math.log(3 / 16) / 2]
    assert loss.tolist() == pytest.approx(expected)


def test_ties_and_unanswered_questions_say_nothing_about_the_rate():
    logp, labels = voted([0.2])
    blank = torch.arange(COUNT) % 4 == 0
    tied = replace(labels, target=labels.target.masked_fill(blank[:, None, None], 0.5))
    skipped = replace(labels, mask=~blank[:, None])
    rest = Adaptive().estimate(logp[~blank], labels[~blank]).rate
    assert (
        Adaptive().estimate(logp, tied).rate
        == Adaptive().estimate(logp, skipped).rate
        == pytest.approx(rest, abs=1e-6)
    )

    denoiser = Adaptive()
    assert (denoiser.review(logp[:2], labels_of([0.5, 0.5])).target == 0.5).all()
    assert denoiser.noise_rate is None


def test_a_soft_label_counts_for_its_side_in_proportion_to_its_lead():
    """Half of the labels are nearly ties, and nearly random. They must not raise the rate."""
    (logp, labels), denoiser = voted([0.1, 0.45], blur=0.3), Adaptive()
    faint = (labels.annotator == 1)[:, None, None]
    target = torch.where(faint, 0.49 + 0.02 * labels.target, labels.target)
    soft = replace(labels, target=target, annotator=0 * labels.annotator)
    verdict = denoiser.review(logp, soft)
    assert denoiser.noise_rate == pytest.approx(0.1, abs=0.03)
    odds = (verdict.target.log() * (2 * labels.target - 1)).sum((1, 2))
    assert odds[1::2].tolist() == pytest.approx((0.02 * odds[::2]).tolist(), rel=1e-3)
    assert odds.min() > 0 and not denoiser.p_wrong(logp, soft).isnan().any()


def test_votes_on_one_pair_are_pooled_whichever_way_round_and_need_no_model():
    rates, rng = torch.tensor([0.05, 0.1, 0.2, 0.5, 0.9]), Stream(0)
    item, who = torch.arange(3000) // 5, torch.arange(3000) % 5
    obs, mirrored = rng.normal(600, 2, 1)[item], rng.uniform(3000) < 0.5
    truth = (rng.uniform(600) < 0.5)[item] ^ mirrored
    items = pairs_of(torch.where(mirrored[:, None, None], obs.flip(1), obs))
    labels = replace(labels_of(truth ^ (rng.uniform(3000) < rates[who]), items), annotator=who)
    verdict = (denoiser := Adaptive()).review(torch.zeros(3000, 1, 2).log_softmax(-1), labels)
    assert denoiser.rates.tolist() == pytest.approx(rates.tolist(), abs=0.04)
    assert (verdict.target[:, 0].argmax(-1) == truth).float().mean() > 0.97


def test_a_model_that_has_learned_nothing_claims_no_rate_and_heeds_labels_little():
    (logp, labels), denoiser = voted([0.2]), Adaptive()
    target = denoiser.review(logp.roll(1, 0), labels).target
    assert torch.equal(target.argmax(-1), labels.target.argmax(-1)) and target.max() < 0.6
    assert denoiser.noise_rate is None


def test_a_rate_has_an_interval_that_narrows_and_a_handful_of_labels_gets_none():
    logp, labels = voted([0.1, 0.3])
    few, many = (Adaptive().estimate(logp[:n], labels[:n]).annotators[:, 1:] for n in (60, COUNT))
    assert many[0, 0] < 0.1 < many[0, 1] < many[1, 0] < 0.3 < many[1, 1]
    assert (np.diff(few) > 2 * np.diff(many)).all()
    found = Adaptive().estimate(logp, replace(labels, annotator=(labels.id < 9).long()))
    assert [one["error_rate"] is None for one in annotator_table(found, "ab")] == [False, True]


def test_checks_undo_a_taste_that_every_label_shares():
    """People weigh a second feature that the true reward ignores. Checks come mirrored."""
    obs = Stream(0).normal(600, 2, 1, 2)
    merit, taste = obs.diff(dim=1)[:, 0, 0].T
    truth, said = merit > 0, merit + 1.5 * taste > 0
    both = torch.cat([obs, obs[:80].flip(1)])
    labels = labels_of(torch.cat([said, ~truth[:80]]).float().tolist())
    items = replace(pairs_of(torch.zeros(680, 2, 1)), obs=both)
    labels = replace(labels, items=items, vetted=torch.arange(680) >= 600)
    logp = (both @ torch.tensor([1, 1.5])).mT.log_softmax(-1)  # a model that agrees with them

    denoiser = Adaptive()
    verdict = denoiser.review(logp, replace(labels, mask=~labels.vetted[:, None]))
    assert (verdict.target[80:600, 0].argmax(-1) == truth[80:]).float().mean() > 0.93
    assert denoiser.noise_rate == pytest.approx(float((said != truth).float().mean()), abs=0.04)
    assert denoiser.p_wrong(logp, labels)[:80, 0].tolist() == (said != truth)[:80].tolist()
    denoiser.review(logp[:600], labels[:600])
    assert denoiser.noise_rate < 0.01 and not denoiser.plain_loss
