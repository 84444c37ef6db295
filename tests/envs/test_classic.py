import gymnasium
import numpy as np
import pytest
import torch

from rlhf_lab.core.rng import Stream
from rlhf_lab.envs.classic import ClassicOnTensors, ClassicVecEnv, is_classic
from rlhf_lab.envs.gym import GymEnv
from rlhf_lab.envs.simulator import GymVecEnv

TASKS = [("Pendulum-v1", {}), ("Pendulum-v1", {"g": 3.7}), ("CartPole-v1", {})]


def random_actions(id, count, rng):
    if id == "CartPole-v1":
        return rng.integers(2, size=count)
    return rng.uniform(-1, 3, (count, 1)).astype(np.float32)


@pytest.mark.parametrize(("id", "kwargs"), TASKS)
def test_the_batch_steps_as_gymnasium_does(id, kwargs):
    task, rng = GymEnv(Stream(0), id, 10, 150, kwargs), np.random.default_rng(0)
    batch, plain = task.make(5, 0), GymVecEnv([task.make_one() for _ in range(5)])
    assert isinstance(batch, ClassicVecEnv)
    for which, seeds in ([0, 1, 2, 3, 4], range(5)), ([3, 1], [8, 9]):
        assert np.array_equal(batch.reset(which, seeds), plain.reset(which, seeds))
        while which:
            actions = random_actions(id, len(which), rng)
            (obs, reward, *ends, _), theirs = (e.step(which, actions) for e in (batch, plain))
            assert np.array_equal(obs, theirs[0]) and np.array_equal(ends, theirs[2:4])
            assert reward == pytest.approx(theirs[1], abs=1e-9)
            which = np.array(which)[~np.logical_or(*ends)].tolist()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("id", "kwargs"), TASKS)
def test_tensors_step_as_gymnasium_does_through_many_episodes(id, kwargs, device):
    plain, rng = [gymnasium.make(id, 20, **kwargs) for _ in range(3)], np.random.default_rng(0)
    batch = ClassicOnTensors(plain[0], 3, torch.device(device))
    batch.reset(seed=0)
    ended, endings = [True] * 3, np.zeros(2)
    for _ in range(90):
        for env, state, over in zip(plain, batch.states.cpu().numpy(), ended, strict=True):
            if over:
                env.reset()
                env.unwrapped.state = state.copy()
        actions = random_actions(id, 3, rng)
        _, *ours, info = batch.step(torch.from_numpy(actions).to(device))
        steps = [env.step(action)[:4] for env, action in zip(plain, actions, strict=True)]
        theirs = [np.array(column) for column in zip(*steps, strict=True)]
        for found, expected in zip([info["final_obs"], *ours], theirs, strict=True):
            np.testing.assert_allclose(found.cpu(), expected, atol=1e-5)
        ended, endings = theirs[2] | theirs[3], endings + np.sum(theirs[2:], 1)
    assert endings[1] and bool(endings[0]) == (id == "CartPole-v1")


@pytest.mark.parametrize("id", ["Pendulum-v1", "CartPole-v1"])
def test_tensors_start_where_gymnasium_does(id):
    env = gymnasium.make(id)
    ours = ClassicOnTensors(env, 500, torch.device("cpu")).reset(seed=0)[0].numpy()
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(500)])
    quantiles = [np.quantile(obs, [0, 0.5, 1], axis=0) / theirs.max() for obs in (ours, theirs)]
    np.testing.assert_allclose(*quantiles, atol=0.25)


def test_a_task_that_is_wrapped_rendered_or_changed_is_left_to_gymnasium():
    assert not is_classic(gymnasium.wrappers.ClipAction(gymnasium.make("Pendulum-v1")))
    assert not is_classic(gymnasium.make("Pendulum-v1", render_mode="rgb_array"))
    assert not is_classic(gymnasium.make("CartPole-v1", sutton_barto_reward=True))
