import pytest
import torch

from rlhf_lab.core.rng import Stream
from rlhf_lab.denoisers.base import Denoiser, Verdict
from rlhf_lab.denoisers.rime import Rime
from rlhf_lab.engine.evaluation import auroc
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.rewards.trainer import RewardTrainer
from tests.helpers import SPEC, labels_of, pairs_of

PAIRS = pairs_of(Stream(0).normal(256, 2, 4))
TRUTH = PAIRS.obs.sum((-2, -1)).argmax(-1)  # the reward is the observation


def trainer(denoiser=None, **settings):
    with Stream(0).initialising():
        net = RewardEnsemble(SPEC)
    unregularised = {"weight_decay": 0.0, "max_epochs": 20, "max_updates": None}
    return RewardTrainer(net, denoiser or Denoiser(), Stream(1), **unregularised | settings)


def test_rime_finds_flipped_labels():
    flipped = Stream(2).uniform(256) < 0.2
    labels, rime = labels_of(TRUTH ^ flipped, PAIRS), trainer(Rime(), max_epochs=60)
    metrics = rime.fit(labels)
    loss = -(rime.net.mean_log_probs(PAIRS) * labels.target).sum((1, 2))
    assert auroc(loss, flipped) > 0.97
    assert metrics["denoiser/flipped"] > 5
    doubted = metrics["denoiser/dropped"] + metrics["denoiser/flipped"]
    assert int(doubted) == pytest.approx(int(flipped.sum()), rel=0.3)
    assert doubted + metrics["denoiser/kept"] == 256


def test_a_round_stops_early_but_not_before_its_least_passes():
    labels = labels_of(TRUTH, PAIRS)
    assert trainer(min_epochs=7, stop_accuracy=0.6).fit(labels)["reward/passes"] == 7
    assert trainer(max_epochs=9).fit(labels)["reward/passes"] == 9
    capped = trainer(max_updates=5)
    assert (capped.fit(labels)["reward/passes"], capped.updates) == (3, 5)


@pytest.mark.parametrize(("unit", "a_round"), [("epoch", 1), ("update", 2)])
def test_the_learning_rate_warms_up_once(unit, a_round):
    """Each round here is one epoch of two updates."""
    settings = {"min_epochs": 17, "max_epochs": 17, "max_updates": 2, "batch_size": 128}
    warming = trainer(lr=1e-3, lr_warmup=True, lr_warmup_unit=unit, **settings)
    warming.set_rounds(rounds=2)  # floor(2 * 15 / 3 + 1/2) = 10
    rates = []
    for _ in range(13):
        warming.fit(labels_of(TRUTH, PAIRS))
        rates.append(warming.optimiser.lr)
    assert rates == pytest.approx([1e-4 * min(a_round * (at + 1) - 1, 10) for at in range(13)])


@pytest.mark.parametrize(("label", "margin", "expected"), [(0, 0.2, 0.8), (0.5, 0.2, 0.5)])
def test_the_margin_and_ties_set_the_probability_that_is_learned(label, margin, expected):
    pair, fitted = pairs_of([[[1.0], [-1.0]]]), trainer(label_smoothing=margin, max_epochs=150)
    fitted.fit(labels_of([label], pair))
    assert fitted.net.mean_log_probs(pair).exp()[0, 0, 0] == pytest.approx(expected, abs=0.01)


def test_ties_are_left_out_of_the_accuracy():
    labels = labels_of(torch.where(torch.arange(256) % 2 == 0, TRUTH, 0.5), PAIRS)
    assert trainer().fit(labels)["reward/accuracy"] > 0.9


def test_a_pass_with_every_label_dropped_changes_nothing():
    class Cynic(Denoiser):
        def review(self, logp, labels):
            return Verdict(labels.target, torch.zeros(len(labels), 1))

    cynic = trainer(Cynic())
    assert cynic.fit(labels_of(TRUTH, PAIRS))["denoiser/dropped"] == 256
    assert cynic.updates == 0


def test_enough_labels_outweigh_a_penalty():
    def loss(copies):
        rows = torch.arange(256).repeat(copies)
        fitted = trainer(penalty=1.0, max_epochs=60, max_updates=120, lr=0.02)
        return float(fitted.fit(labels_of(TRUTH[rows], PAIRS[rows]))["reward/loss"])

    assert loss(1) > 0.68 and loss(3) > 0.68  # the same penalty, up to 1,000 labels
    assert loss(200) < 0.4
