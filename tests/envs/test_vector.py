from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.envs.gym import GymEnv
from rlhf_lab.envs.vector import GymVectorEnv
from tests.engine.test_resume import assert_same_run, crash_at, resume
from tests.helpers import finish, make_loop, quick, train


class Counter(gymnasium.Env):
    """Sees and is paid its time plus its action. Action 1 ends the episode, as does time 3."""

    observation_space = gymnasium.spaces.Box(0, 4, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), self.time + action / 2, action == 1, self.time == 3, {}


def as_tensors(values):
    if isinstance(values, dict):
        return {key: as_tensors(part) for key, part in values.items()}
    return torch.from_numpy(values)


class Tensors(VectorWrapper):
    """Takes nothing but tensors, and writes each step into the same memory."""

    def reset(self, *, seed=None, options=None):
        options = options and {"reset_mask": options["reset_mask"].numpy()}
        return as_tensors(self.env.reset(seed=seed, options=options)[0]), {}

    def step(self, actions):
        *columns, info = self.env.step(actions.numpy())
        if "final_obs" in info and not isinstance(columns[0], dict):
            last = zip(info["final_obs"], columns[0], strict=True)
            info["final_obs"] = as_tensors(np.array([b if a is None else a for a, b in last]))
        return *map(as_tensors, columns), info


def vector(num_envs, toy=None, mode="NextStep", tensors=False):
    make = (lambda: gymnasium.make(f"tests.toys:{toy}-v0")) if toy else Counter
    envs = SyncVectorEnv([make] * num_envs, copy=False, autoreset_mode=mode)
    envs.metadata = dict(envs.metadata)  # Gymnasium shares it among all of a class
    return Tensors(envs) if tensors else envs


gymnasium.register("Vector-v0", vector_entry_point=vector)


def words(**kwargs):
    given = (f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return ["env=vector", "env.id=Vector-v0", "env.segment_steps=2", *given]


@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize("mode", [mode.value for mode in AutoresetMode])
def test_every_stored_step_really_happened_however_it_resets(mode, tensors):
    settings = "algo=ppo", "reward_model=env", "steps=84", "algo.epochs=1"
    loop = make_loop(quick(*words(mode=mode, tensors=tensors), *settings))
    history, steps = finish(loop), loop.replay.latest(84)
    time = steps.obs[..., 0] + 1
    assert torch.equal(steps.next_obs[..., 0], time)
    assert torch.equal(loop.ground_truth.reward(steps.id), time + steps.action / 2)
    assert torch.equal(steps.terminated, steps.action == 1) and steps.terminated.any()
    assert torch.equal(steps.truncated, time == 3) and steps.truncated.any()
    assert max(abs(metrics["algo/kl"]) for metrics in history) < 1e-8
    real = steps.flatten()[loop.replay.real(steps.id.flatten())]
    assert (len(real) < steps.id.numel()) == (mode == "NextStep" and tensors)
    for env in range(4):  # each real step follows on from the one before, so none counts twice
        own = real[real.id % 4 == env]
        goes_on = ~(own.terminated | own.truncated)
        assert torch.equal(own.obs[1:, 0], (own.next_obs[:, 0] * goes_on)[:-1])
    assert set(loop.replay.sample(2000, Stream(0)).id.tolist()) == set(real.id.tolist())
    assert torch.isin(loop.replay.segment_starts(2, 84), real.id).all()
    whole = {(1.5, 1), (3.5, 2), (6, 3), (6.5, 3)}
    assert {tuple(episode) for episode in loop.ground_truth.recent} <= whole
    scores = loop.env.evaluate(lambda obs: np.arange(len(obs)) % 2 * (obs[:, 0] == 0), 4, 0)
    assert scores["eval/score"] == (6 + 1.5) / 2


@pytest.mark.parametrize("algo", ["ppo", "awr", "reinforce"])
def test_a_step_that_only_resets_is_not_learned_from(algo):
    """Its action is made impossible, which a policy cannot score."""
    loop = make_loop(quick(*words(tensors=True), f"algo={algo}", "reward_model=env", "steps=56"))
    add = loop.replay.add
    loop.replay.add = lambda new: add(replace(new, action=new.action + 9 * new.repeated))
    finish(loop)
    assert len(loop.replay.repeats)


@pytest.mark.parametrize("toy", ["Aim", "Pick", "Lamp", "Nested"])
def test_tensors_are_encoded_as_arrays_are(toy):
    arrays, tensors = (
        GymVectorEnv(Stream(0), "Vector-v0", kwargs={"toy": toy, "tensors": on, "mode": "Disabled"})
        for on in (False, True)
    )
    choices = arrays.spec.choices
    action = torch.arange(3) * 2 % choices if choices else torch.tensor([[9.0], [12], [15]])
    for env in arrays, tensors:
        env.start(3)
    for _ in range(12):
        torch.testing.assert_close(*(vars(e.on_tensors.step(action)) for e in (arrays, tensors)))
    first, second = (e.evaluate(lambda obs: action.numpy(), 3, 0) for e in (arrays, tensors))
    assert first == second and ("eval/success_rate" in first) == (toy == "Nested")


def test_a_policy_learns_on_tensors_in_spite_of_steps_that_only_reset():
    settings = "algo=ppo", "reward_model=env", "steps=840", "algo.lr=0.01", "algo.gamma=0"
    loop = make_loop(quick(*words(toy="Pick", tensors=True), *settings))
    finish(loop)
    assert loop.evaluate(10)["eval/score"] > 9


@pytest.mark.parametrize(("fault", "message"), [("obs", "NaN"), ("raise", "the toy broke")])
def test_a_faulty_environment_is_named(fault, message, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", fault)
    with pytest.raises(LabError, match=message):
        finish(make_loop(quick(*words(toy="Faulty"), "reward_model=env")))


def test_a_run_on_tensors_resumes_exactly(tmp_path):
    settings = "env=vector", "env.id=CartPole-v1", "reward_model=env"
    train(tmp_path / "whole", *settings)
    crash_at(140, tmp_path / "broken", *settings)
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("name", ["pendulum", "cartpole"])
def test_off_the_cpu_a_classic_task_steps_without_reading_from_the_device(name, meta):
    loop = make_loop(quick(f"env={name}", "reward_model=env"), meta)
    envs = loop.env.on_tensors
    for _ in range(2):
        outcome = envs.step(loop.algo.act(envs.obs, loop.clock)[0])
    assert outcome.next_obs.device == outcome.reward.device == meta


def test_a_run_that_changes_device_starts_new_episodes():
    on_cpu, elsewhere = (GymEnv(Stream(0), "Pendulum-v1") for _ in range(2))
    elsewhere.make_vector = GymVectorEnv(Stream(0, device=CPU), "Pendulum-v1").make_vector
    for env in on_cpu, elsewhere:
        env.start(4)
    for env, other in (on_cpu, elsewhere), (elsewhere, on_cpu):
        env.load_state_dict(other.state_dict())
        assert not env.restored
