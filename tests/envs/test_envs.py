import ctypes
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from rlhf_lab import LabError
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.envs.atari import Atari
from rlhf_lab.envs.gym import GymEnv
from rlhf_lab.envs.pool import FOREIGN_FIELDS, PoolEnv
from tests.helpers import toy, train


def started(env, num_envs=2):
    env.start(num_envs)
    return env


def test_an_episodes_last_observation_is_kept_apart_from_the_next_ones_first():
    env = started(GymEnv(Stream(0), "CartPole-v1"), 1)
    while not (outcome := env.step(np.ones(1, int))).terminated[0]:
        assert np.array_equal(env.obs, outcome.next_obs)
    assert abs(outcome.next_obs[0, 2]) > 0.2  # the pole has fallen
    assert abs(env.obs).max() <= 0.05
    assert env.step(np.ones(1, int)).reward[0] == 1  # no step is spent on the reset


def test_evaluation_plays_each_seed_to_its_end_however_long_it_is():
    played = GymEnv(Stream(0), "CartPole-v1").play(lambda obs: 1 * (obs[:, 2] > 0), 30, seed=7)
    reference, expected = gymnasium.make("CartPole-v1"), []
    for seed in range(7, 37):
        obs, ended = reference.reset(seed=seed)[0], False
        expected.append(0)
        while not ended:
            obs, reward, ended, *_ = reference.step(int(obs[2] > 0))
            expected[-1] += reward
    assert [episode.true_return for episode in played] == expected


def test_an_environment_without_a_time_limit_gets_one():
    env = GymEnv(Stream(0), "CliffWalking-v1")
    assert env.spec.obs_shape == (48,)
    assert env.play(lambda obs: np.zeros(len(obs), int), 1, 0)[0].true_return == -1000


def test_a_success_rate_is_reported_where_the_task_has_one(tmp_path):
    assert 0 <= train(tmp_path / "with", *toy("Nested")).success_rate <= 1
    assert train(tmp_path / "without", *toy()).success_rate is None


def test_atari_stacks_frames_and_resumes_exactly():
    env, again = (started(Atari(Stream(0), "Breakout")) for _ in range(2))
    assert (env.obs.shape, env.obs.dtype) == ((2, 4, 84, 84), np.uint8)
    assert (env.obs[:, :1] == env.obs).all()
    actions, ended = np.random.default_rng(0).integers(4, size=(330, 2)), 0
    for action in actions[:300]:
        before, outcome = env.obs, env.step(action)
        ended += outcome.terminated.sum()
        assert np.array_equal(outcome.next_obs[:, :3], before[:, 1:])
    assert ended
    again.load_state_dict(env.state_dict())
    assert again.restored
    for action in actions[300:]:
        assert np.array_equal(env.step(action).next_obs, again.step(action).next_obs)


def test_pongs_score_is_inside_the_hidden_rows():
    env = Atari(Stream(0), "Pong", episode_steps=600)
    (episode,) = env.play(lambda obs: np.zeros(1, int), 1, 0, keep_steps=True)
    ((top, bottom),) = env.spec.score_rows
    changes = np.ptp(np.array(episode.obs)[30:, -1], axis=0).any(1)
    assert episode.true_return < -9
    assert changes[top:bottom].any()
    assert not changes[bottom - 1], "a still row lies between the score and the court"


@pytest.mark.parametrize(
    ("suite", "task", "sizes"),
    [("dmc", "walker-walk", (24, 6)), ("metaworld", "button-press", (39, 4))],
)
def test_pooled_tasks_reset_without_a_lost_step_and_do_not_claim_to_replay(suite, task, sizes):
    env = started(PoolEnv(Stream(0), suite, task, episode_steps=3))
    assert (*env.spec.obs_shape, env.spec.action_size) == sizes
    outcomes = [env.step(np.zeros((2, sizes[1]))) for _ in range(6)]
    assert [outcome.truncated[0] for outcome in outcomes] == [False, False, True] * 2
    assert not any(outcome.terminated.any() for outcome in outcomes)
    assert all(outcome.reward.all() for outcome in outcomes)
    assert np.isnan(outcomes[0].success).all() == (suite == "dmc")
    env.load_state_dict(env.state_dict())
    assert not env.restored


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux renders through EGL")
def test_a_task_has_the_fields_that_dm_control_gives_it():
    """The file has each task's `observation_spec()` in dm_control 1.0.54, as sizes."""
    tasks = json.loads(Path(__file__).with_name("dm_control_fields.json").read_text())
    env = PoolEnv(Stream(0), "dmc", "quadruped-walk")
    assert env.spec.obs_shape == (sum(tasks["quadruped-walk"].values()),) == (78,)
    assert PoolEnv(Stream(0), "dmc", "finger-spin", domain_fields=True).spec.obs_shape == (12,)
    for task, fields in tasks.items():
        pool_id = env._find("dmc", task)
        spaces = env.envpool.make_spec(pool_id).observation_space
        own = [name for name in spaces if name not in FOREIGN_FIELDS.get(pool_id, ())]
        assert {name: np.prod(spaces[name].shape) for name in own} == fields, task


def test_meta_world_hides_the_goal():
    config = compose_request(["env=metaworld"]).config
    assert not started(Builder(config, CPU).part("env")).obs[:, -3:].any()


def test_filming_a_pooled_task_without_egl_says_what_to_install(monkeypatch):
    absent = SimpleNamespace(CDLL=lambda name, _: ctypes.CDLL(f"absent-{name}"), RTLD_GLOBAL=0)
    monkeypatch.setattr("rlhf_lab.envs.pool.ctypes", absent)
    env = PoolEnv(Stream(0), "dmc", "cartpole-swingup")
    with pytest.raises(LabError, match="libegl1"):
        next(env.film(None, 0))


def test_a_mistyped_task_gets_the_nearest_names():
    with pytest.raises(LabError, match="nearest are walker-walk"):
        PoolEnv(Stream(0), "dmc", "walker-wlak")


def test_another_suites_task_is_not_taken_for_deepmind_controls():
    with pytest.raises(LabError, match="pendulum-swingup"):
        PoolEnv(Stream(0), "dmc", "pendulum")


def test_training_episodes_can_be_shorter_than_those_that_are_scored():
    env = started(PoolEnv(Stream(0), "dmc", "walker-walk", episode_steps=5, train_episode_steps=2))
    outcomes = [env.step(np.zeros((2, 6))) for _ in range(4)]
    assert [outcome.truncated[0] for outcome in outcomes] == [False, True] * 2
    assert not np.allclose(env.obs, outcomes[-1].next_obs)
    (episode,) = env.play(lambda obs: np.zeros((1, 6)), 1, seed=0, keep_steps=True)
    assert len(episode.obs) == 5


def test_a_repeated_action_takes_the_simulators_steps_and_sums_their_rewards():
    single, double = (
        started(PoolEnv(Stream(0), "metaworld", "reach", episode_steps=steps, action_repeat=repeat))
        for steps, repeat in [(4, 1), (2, 2)]
    )
    action = np.full((2, 4), 0.5)
    for last in False, True:
        first, second, both = single.step(action), single.step(action), double.step(action)
        assert both.reward == pytest.approx(first.reward + second.reward)
        assert np.array_equal(both.next_obs, second.next_obs)
        assert both.truncated.tolist() == [last] * 2


def test_a_repeated_action_stops_at_the_end_of_its_episode():
    def episode(repeat):
        env = PoolEnv(Stream(0), "metaworld", "reach", action_repeat=repeat)
        (played,) = env.play(lambda obs: np.zeros((1, 4)), 1, 0, keep_steps=True)
        assert len(played.obs) == env.spec.episode_steps
        return played

    assert len((thrice := episode(3)).obs) == 167  # of 500 steps, the last has only two
    assert thrice.true_return == pytest.approx(episode(1).true_return)
