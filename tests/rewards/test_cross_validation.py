from dataclasses import replace

import pytest
import torch

from rlhf_lab import LabError
from rlhf_lab.core.records import Segments
from rlhf_lab.core.rng import Stream
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.rewards.cross_validation import CrossValidation, folds
from tests.helpers import SPEC, labels_of, make_loop, pairs_of, quick, read_csv, toy, train

INPUTS = 12


def pairs(count, seed=0):
    blank = pairs_of(torch.zeros(count, 2, 1))
    return replace(blank, obs=Stream(seed).normal(count, 2, 1, INPUTS))


def fitted(labels, rounds=4, sparse=True, **settings):
    with Stream(0).initialising():
        net = RewardEnsemble(replace(SPEC, obs_shape=(INPUTS,)), 4, (16, 16), sparse=sparse)
    net.calibrate_on_items(labels.items)
    settings = {"penalty": 0.1, "batch_size": 64, "max_epochs": 40, "max_updates": 40} | settings
    trainer = CrossValidation(net, Adaptive(), Stream(1), **settings)
    trainer.set_rounds(rounds)
    return trainer, [trainer.fit(labels) for _ in range(rounds)][-1]


def preferences(items: Segments, reward, rate=0.0):
    flipped = Stream(2).uniform(len(items)) < rate
    return labels_of(reward(items.obs[:, :, 0]).argmax(-1) ^ flipped, items)


def accuracy(trainer, reward):
    fresh = preferences(pairs(1000, seed=3), reward)
    return (
        trainer.net.mean_log_probs(fresh.items).argmax(-1) == fresh.target.argmax(-1)
    ).sum() / 1e3


def simple(obs):
    return -obs[..., 0].abs()


def tangled(obs):
    return obs[..., 0] * obs[..., 1]


def test_a_simple_reward_and_the_rate_are_learned_through_heavy_noise():
    labels = preferences(pairs(1500), simple, rate=0.35)
    trainer, metrics = fitted(labels)
    assert accuracy(trainer, simple) > 0.87 > accuracy(fitted(labels, sparse=False)[0], simple)
    assert trainer.denoiser.noise_rate == pytest.approx(0.35, abs=0.04)
    assert metrics["reward/regularisation"] > 1 / 16


def test_a_reward_that_no_simple_model_can_see_is_not_taken_for_noise():
    trainer, metrics = fitted(preferences(pairs(1000), tangled), rounds=10)
    assert metrics["reward/regularisation"] < 1
    assert accuracy(trainer, tangled) > 0.88
    assert trainer.denoiser.noise_rate < 0.05


def test_labels_that_were_learned_by_heart_do_not_pass_for_clean_ones():
    coins = preferences(pairs(150), simple, rate=0.5)
    trainer, _ = fitted(coins, sparse=False, lr=1e-2, weight_decay=0.0)
    remembered = trainer.net.mean_log_probs(coins.items).argmax(-1) == coins.target.argmax(-1)
    assert remembered.float().mean() > 0.9
    assert trainer.assess(coins).estimate.basis == "nothing"


def test_a_pair_shares_its_fold_with_its_mirror_wherever_it_stands():
    items = pairs(400)
    fold = folds(items, 4)
    assert torch.equal(folds(replace(items, obs=items.obs.flip(0, 1)), 4), fold.flip(0))
    assert fold.bincount().min() > 70


@pytest.mark.parametrize("given", [[0], [0.5, 0.5], [0, 1, 1]])
def test_fewer_labels_than_folds_are_learned_from(given):
    trainer, metrics = fitted(labels_of(given, pairs(len(given))), rounds=1)
    assert trainer.updates == 40 and metrics["reward/loss"].isfinite()


def test_one_member_cannot_hold_a_fold_out():
    with pytest.raises(LabError, match="members must be 2 or more"):
        make_loop(quick(*toy(), "reward_model=adaptive", "reward_model.net.members=1"))


def test_a_run_names_the_adversary_in_the_crowd(tmp_path):
    noise = "noise_model=crowd", "labels.budget=800", "labels.rounds=5", "steps=1400"
    result = train(tmp_path, *toy("Pick"), "reward_model=adaptive", *noise)
    rates = [float(row["error_rate"]) for row in read_csv(tmp_path / "annotators.csv")]
    assert rates[-1] > 0.75 and max(rates[:5]) < 0.35
    assert result.noise_rate_estimated == pytest.approx(result.noise_rate_true, abs=0.05)
