import pytest
import torch

from tests.helpers import finish, make_loop, quick, toy


def labelled(*overrides):
    loop = make_loop(quick(*overrides))
    finish(loop)
    return loop


@pytest.mark.parametrize("noise", ["none", "flip", "stochastic", "myopic", "systematic", "crowd"])
def test_the_ground_truth_knows_exactly_which_labels_are_wrong(noise):
    loop = labelled(*toy(), f"noise_model={noise}", "labels.budget=200", "labels.rounds=1")
    labels = loop.reward_model.labels()
    returns = -((labels.items.action - 12) / 2 - labels.items.obs).square().sum((-2, -1))
    wrong = labels.target[:, 0].argmax(-1) != returns.argmax(-1)
    assert torch.equal(loop.ground_truth.wrong()[:, 0], wrong)
    assert wrong.any() == (noise != "none")
    logged = loop.assess_reward()["labels/noise_rate_true"]
    assert logged == pytest.approx(wrong.float().mean())


def test_two_methods_meet_the_same_flips():
    first, second = (
        labelled(*toy(), *method).ground_truth.wrong()
        for method in (["reward_model=rime"], ["reward_model=bradley_terry", "labels.rounds=2"])
    )
    assert first.any()
    assert torch.equal(first, second)


def test_skipped_questions_cost_budget_and_a_run_survives_getting_no_answer():
    skipping = [*toy("Pick"), "noise_model=skip", "algo.n_steps=10"]
    some = labelled(*skipping, "noise_model.skip_below=1.5").reward_model
    assert some.feedback.asked == 30 > len(some.labels()) > 0
    assert labelled(*skipping, "noise_model.skip_below=100").reward_model.labels() is None


def test_a_list_in_the_config_chains_teachers():
    chain = ["noise_model=[equal,flip]", "noise_model.rate=1", "noise_model.equal_within=1.5"]
    loop = labelled(*toy("Pick"), *chain, "algo.n_steps=10", "labels.budget=100")
    labels = loop.reward_model.labels()
    gap = loop.ground_truth.segment_rewards(labels.items).sum(-1).diff().abs()
    assert (~labels.decided & (gap > 0)).any()
    assert labels.decided.any()
    assert torch.equal(loop.ground_truth.wrong(), labels.decided)
