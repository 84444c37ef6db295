"""SAC's options beyond the paper's, and the defaults that turn them on."""

from dataclasses import replace

import pytest
import torch

from rlhf_lab.algos.reward_range import RewardRange
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core import reward_cache
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import RewardModel
from rlhf_lab.envs.task_defaults import task_defaults
from tests.helpers import finish, make_loop, quick, replay_of, toy, train


class Ids(RewardModel):
    """Pays scale·id + offset, and counts the steps that it is asked about."""

    version = 0

    def __init__(self, scale=1.0, offset=0.0):
        self.scale, self.offset, self.asked = scale, offset, 0

    def __call__(self, steps):
        self.asked += steps.id.numel()
        return self.scale * steps.id.float() + self.offset


def sac(*overrides):
    return make_loop(quick(*toy(), "algo=sac", "reward_model=env", *overrides)).algo


def plain_critic(*overrides):
    return sac("algo.critic_bins=null", *overrides)


def test_n_step_targets_stop_at_an_episodes_end_and_at_the_latest_step():
    algo = plain_critic("algo.td_steps=3", "algo.gamma=0.5", "algo.reward_std=null")
    batch = algo._sample(200, replay_of(["...t.x.."]), Ids(), cached=None)
    columns = batch.obs[:, 0], batch.reward, batch.discount, batch.next_obs[:, 0]
    assert torch.stack(columns, 1).unique(dim=0).tolist() == [
        [0, 0 + 1 / 2 + 2 / 4, 1 / 8, 2.5],
        [1, 1 + 2 / 2 + 3 / 4, 1 / 8, 3.5],
        [2, 2 + 3 / 2, 1 / 4, 3.5],  # a time limit is bootstrapped from
        [3, 3, 1 / 2, 3.5],
        [4, 4 + 5 / 2, 0, 5.5],  # a termination is not
        [5, 5, 0, 5.5],
        [6, 6 + 7 / 2, 1 / 4, 7.5],
        [7, 7, 1 / 2, 7.5],
    ]


def test_standardised_rewards_ignore_the_scale_and_offset_of_a_learned_one():
    first, second = (
        plain_critic("algo.td_steps=1")._sample(200, replay_of(["...t...."]), reward, None).reward
        for reward in (Ids(), Ids(50, -7))
    )
    torch.testing.assert_close(first, second)
    assert first.std(correction=0) == pytest.approx(0.3)


def test_a_constant_reward_still_makes_termination_cost():
    algo = plain_critic("algo.td_steps=1", "algo.gamma=0.9")
    batch = algo._sample(200, replay_of(["...x"]), Ids(0, 0.1), None)
    assert batch.reward.unique().tolist() == pytest.approx([-0.3 * 9, 0], abs=1e-4)


def test_the_range_of_rewards_takes_in_what_an_ending_is_worth():
    reward, ended = torch.tensor([2.0, 3.0, 4.0, 0.0]), torch.tensor([0, 0, 0, 1]).bool()
    assert RewardRange()(reward, ended, 0.9).tolist() == pytest.approx([0, 0.5, 1, -1], abs=1e-3)
    # A prize of 60 is worth 6 at every step.
    reward[-1] = 60
    assert RewardRange()(reward, ended, 0.9).tolist() == pytest.approx([-1, -0.5, 0, 1], abs=1e-3)


def test_a_goal_and_a_pit_do_not_cancel_in_the_range():
    reward, ended = torch.tensor([-1.0, -1, -50, 50]), torch.tensor([0, 0, 1, 1]).bool()
    assert RewardRange()(reward, ended, 0.9).tolist() == pytest.approx([-0.2, -0.2, -1, 1])


@pytest.mark.parametrize("ended", [False, True])
def test_the_range_ignores_scale_and_offset_and_makes_nothing_of_a_constant(ended):
    reward, ended = torch.arange(9.0), torch.full((9,), ended)
    first, second = (RewardRange()(r, ended, 0.9) for r in (reward, 50 * reward - 7))
    torch.testing.assert_close(first, second, atol=1e-3, rtol=0)
    assert first[[0, -1]].tolist() == pytest.approx([-1, 1], abs=1e-3)
    assert RewardRange()(torch.full((9,), 0.1), ended, 0.9).abs().max() < 0.01


def test_a_categorical_critics_target_has_the_value_as_its_mean():
    critic = sac("algo.gamma=0.99").critic
    histogram = critic.histogram(torch.tensor([-71.3, 0.0, 99.0, 1e6]))
    assert histogram.sum(-1).tolist() == pytest.approx([1] * 4)
    *inside, beyond = (histogram @ critic.centres).tolist()
    assert inside == pytest.approx([-71.3, 0, 99], abs=0.01)
    assert 120 < beyond < 130


def test_normalising_the_weights_leaves_the_values_as_they_are():
    critic, obs, action = sac().critic, torch.randn(5, 3), torch.zeros(5, 1)
    obs = obs[:, : len(critic.normaliser.mean)]
    with torch.no_grad():
        critic.mlp[0].weight.mul_(7)
        critic.mlp[0].bias.normal_()
    before = critic(obs, action)
    critic.normalise_weights()
    torch.testing.assert_close(critic(obs, action), before, atol=1e-2, rtol=1e-2)
    assert critic.mlp[0].weight.square().sum(1).mean().item() == pytest.approx(1)


def test_the_learning_rate_falls_in_the_second_half():
    algo, found = sac("algo.lr=1e-3"), []
    for algo.progress in 0, 0.5, 0.75, 1:
        algo._train(0, None, None)
        found.append(algo.critic_optimiser.lr)
    assert found == pytest.approx([1e-3, 1e-3, 5e-4, 3e-5])


def test_rewards_are_cached_until_the_version_changes(monkeypatch):
    monkeypatch.setattr(reward_cache, "BLOCK", 4)
    replay, reward, cache = replay_of(["." * 7] * 2, capacity=8), Ids(), reward_cache.RewardCache()
    assert cache.read(replay, reward, replay.id_range()).tolist() == [*range(6, 14)]

    reward.asked, steps = 0, replay.latest(2)
    replay.add(replace(steps, id=steps.id + 2))
    assert cache.read(replay, reward, replay.id_range()).tolist() == [*range(8, 16)]
    assert reward.asked == 4  # only the block that was not yet full

    reward.version, reward.scale = 1, -1.0
    assert cache.read(replay, reward, replay.id_range()).tolist() == [*range(-8, -16, -1)]


def test_one_new_step_has_few_others_rewarded_again(monkeypatch):
    monkeypatch.setattr(reward_cache, "BLOCK", 64)
    replay, reward, cache = replay_of(["."], capacity=64), Ids(), reward_cache.RewardCache()
    for count in range(1, 65):
        assert cache.read(replay, reward, replay.id_range()).tolist() == [*range(count)]
        steps = replay.latest(1)
        replay.add(replace(steps, id=steps.id + 1))
    assert reward.asked == 64 + 6 * 32  # where redoing the open block would take 2,080


def test_caching_changes_nothing_that_is_learned(monkeypatch):
    monkeypatch.setattr(reward_cache, "BLOCK", 16)
    settings = [*toy(), "algo=sac", "algo.reward_std=null"]
    loops = [make_loop(quick(*settings, f"algo.cache_rewards={on}")) for on in (True, False)]
    for loop in loops:
        finish(loop)
    assert loops[0].algo.cache.blocks
    torch.testing.assert_close(*(loop.algo.critic.state_dict() for loop in loops))


def test_a_run_with_cached_rewards_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(reward_cache, "BLOCK", 16)
    settings = [*toy(), "algo=sac", "labels.every=56", "labels.wait_steps=0"]
    settings += ["algo.decay_lr=false"]  # it follows `steps`
    whole = train(tmp_path / "whole", *settings, "algo.buffer_size=100")
    train(tmp_path / "halves", *settings, "algo.buffer_size=100", "steps=168")
    resumed = train(
        tmp_path / "halves", *settings, "algo.buffer_size=100", f"resume={tmp_path}/halves"
    )
    assert (resumed.steps, resumed.weights_sha256) == (280, whole.weights_sha256)


def test_random_actions_are_held_for_one_iteration():
    loop = make_loop(quick(*toy(), "algo=sac", "reward_model=env", "algo.learning_starts=280"))
    finish(loop)
    actions = loop.replay.latest(280).action.view(10, 7, 4)
    assert (actions == actions[:, :1]).all() and len(actions.unique()) == 40


def test_the_papers_presets_keep_the_papers_sac():
    plain, preset, fast = (
        compose_request(words.split()).config
        for words in (
            "env=halfcheetah algo=sac",
            "experiment=rime_button_press",
            "env=dmc algo=sac",
        )
    )
    options = "td_steps layer_norm reward_std target_pessimism policy_pessimism policy_every"
    options += " critic_bins normalise_weights decay_lr"
    for option in [*options.split(), "critic_normalise", "target_entropy"]:
        assert preset["algo"][option] == plain["algo"][option] != fast["algo"][option]
    assert (preset["env"]["segment_steps"], preset["env"]["train_episode_steps"]) == (50, None)


def test_gym_defaults_follow_the_horizon_and_the_sizes():
    assert [task_defaults(steps, 4)["gamma"] for steps in (10, 200, 5000)] == [0.95, 0.975, 0.99]
    assert [task_defaults(200, size)["width"] for size in (4, 14, 400)] == [64, 128, 256]
    long, short = (
        compose_request(["env=gym", "env.id=Acrobot-v1", f"env.episode_steps={limit}"]).config
        for limit in ("null", 250)
    )
    assert (long["steps"], long["algo"]["gamma"]) == (160_000, 0.99)
    assert (short["steps"], short["algo"]["gamma"]) == (80_000, 0.98)


def test_a_task_that_cannot_be_measured_is_refused_with_the_reason(tmp_path):
    with pytest.raises(LabError, match=r"^env.id=Nope-v0 cannot be made"):
        train(tmp_path, "env=gym", "env.id=Nope-v0")
