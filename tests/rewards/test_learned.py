import numpy as np
import pytest
import torch

from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.rng import CPU
from rlhf_lab.rewards.entropy import StateEntropy, neighbour_distance
from rlhf_lab.rewards.learned import bent
from tests.helpers import finish, make_loop, quick, replay_of, toy

EXPLORING = ["env=pendulum", "steps=2000", "algo.n_steps=50", "reward_model.explore_steps=800"]


@pytest.mark.parametrize("algo", ["awr", "ppo", "sac"])
def test_with_fixed_labels_a_ledger_full_of_nan_gives_the_same_weights(algo, monkeypatch):
    overrides = quick(*toy(), f"algo={algo}", "reward_model.warm_start=true")
    overrides += ["reward_model.warm_start_updates=5", "sampler=disagreement"]
    honest, given = make_loop(overrides), []
    annotator = honest.reward_model.feedback.annotator
    collect = annotator.collect
    annotator.collect = lambda: given.append(collect()) or given[-1]
    finish(honest)

    record = GroundTruth.record_steps
    monkeypatch.setattr(
        GroundTruth, "record_steps", lambda self, r, *rest: record(self, r * np.nan, *rest)
    )
    blind = make_loop(overrides)
    annotator = blind.reward_model.feedback.annotator
    annotator.ask, annotator.collect = lambda items: None, lambda: given.pop(0)
    finish(blind)

    assert blind.ground_truth.reward(blind.replay.ids(280)).isnan().all()
    assert (
        blind.weights_sha256() == honest.weights_sha256() != make_loop(overrides).weights_sha256()
    )


def test_a_wrapped_replay_serves_the_new_rewards_after_a_fit():
    loop = make_loop(quick(*toy(), "labels.history=60", "algo.buffer_iterations=2"))
    finish(loop)
    reward, steps = loop.reward_model, loop.replay.latest(60)
    assert loop.replay.table.start > 0
    before = reward(steps)
    reward.trainer.fit(reward.labels())
    assert (reward(steps) != before).all()


def test_inputs_are_standardised_by_all_steps_before_the_first_labels_and_none_after():
    words = "steps=840", "algo.n_steps=1", "algo=sac", "labels.rounds=2", "reward_net=mlp"
    loop = make_loop(quick(*toy(), *words))
    finish(loop)
    assert loop.reward_model.net.normaliser.count == 84


def test_state_entropy_is_the_distance_to_the_fifth_nearest_other_state():
    states = torch.arange(11.0)[:, None]
    assert neighbour_distance(states[[0, 1, 5]], states).tolist() == [5, 4, 3]


def test_the_three_scalings_of_state_entropy():
    entropy, replay = StateEntropy(CPU, pixels=False), replay_of(["." * 11])
    entropy.remember(replay)
    obs = torch.tensor([[0.0], [5], [5], [5]])  # distances 5, 3, 3, 3: mean 3.5, variance 0.75
    std = 0.75**0.5
    assert entropy.reward(obs, centred=False)[:2].tolist() == pytest.approx([5 / std, 3 / std])
    assert entropy.reward(obs, centred=True)[0].item() == pytest.approx(1.5 / (3 * std))
    assert entropy.target(obs)[:2].tolist() == pytest.approx([1, -1 / 3])


@pytest.mark.parametrize("algo", ["awr", "ppo", "sac"])
def test_the_warm_start_serves_state_entropy_and_fits_the_reward_to_it(algo):
    loop = make_loop(quick(f"algo={algo}", "reward_model.warm_start=true", *EXPLORING))
    reward = loop.reward_model
    while loop.clock.step < 600:
        loop.iterate()
    steps = loop.replay.latest(600).flatten()
    distance = neighbour_distance(steps.obs, steps.obs)
    assert reward.labels() is None
    assert np.corrcoef(reward(steps), distance)[0, 1] > 0.9
    assert np.corrcoef(reward.net(steps.obs, steps.action), distance)[0, 1] > 0.5
    loop.iterate()
    assert (reward.warm_updates_done, len(reward.labels())) == (300, 10)
    assert torch.equal(reward(steps), reward.net(steps.obs, steps.action))


@pytest.mark.parametrize("algo", ["awr", "ppo", "sac"])
def test_pebble_resets_the_critic_and_keeps_the_policy(algo):
    def hand_over(*overrides):
        extra = ["algo.hand_over_updates=0"] if algo == "sac" else []
        loop = make_loop(quick(*toy(), f"algo={algo}", "reward_model=pebble", *extra, *overrides))
        loop.iterate()
        assert loop.reward_model.exploring
        loop.algo.update = lambda *_: {}
        loop.iterate()
        assert not loop.reward_model.exploring
        return [list(net.parameters())[-2].tolist() for net in (loop.algo.policy, loop.algo.critic)]

    reset, kept = hand_over(), hand_over("reward_model.reset_critic=false")
    assert reset[0] == kept[0]
    assert reset[1] != kept[1]


def test_rune_adds_a_decaying_share_of_the_disagreement():
    loop = make_loop(quick(*toy(), "reward_model=rune", "reward_model.bonus.bonus_decay=0.001"))
    finish(loop)
    reward, steps = loop.reward_model, loop.replay.latest(50).flatten()
    member_rewards = reward.net.member_rewards(steps.obs, steps.action).numpy()
    expected = member_rewards.mean(0) + 0.05 * 0.999**280 * member_rewards.std(0)
    assert reward(steps).numpy() == pytest.approx(expected, abs=1e-6)
    assert member_rewards.std(0).mean() > 1e-3


def test_a_bent_reward_is_an_exponential_that_turns_into_a_line():
    scores = torch.tensor([-100.0, -2.0, 0.0, 2.0, 4.0])
    served = bent(5 + 3 * scores, torch.tensor(3.0), torch.tensor(5.0), convexity=0.5)
    grown = np.array([0, 1 / np.e, 1, np.e, 2 * np.e])
    assert served.numpy() == pytest.approx(5 + 3 * (grown - 1) / 0.5, abs=1e-5)


@pytest.mark.parametrize("ends", [False, True])
def test_convexity_keeps_the_order_of_steps_and_leaves_a_task_that_ends_alone(ends):
    task = "env=cartpole" if ends else "env=pendulum"
    loop = make_loop(quick(task, "steps=2000", "reward_model.convexity=0.6"))
    finish(loop)
    reward, steps = loop.reward_model, loop.replay.latest(200).flatten()
    fitted, served = reward.net(steps.obs, steps.action), reward.step_rewards(steps)
    assert served.equal(fitted) == ends
    assert (served >= fitted - 1e-6).all() and (served[fitted.argsort()].diff() > -1e-6).all()
