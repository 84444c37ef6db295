import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from rlhf_lab.core.spec import Spec
from rlhf_lab.rewards.pdeil import DensityRatio

BOX = Spec((2,), low=(-99.0,), high=(99.0,))
RNG = np.random.default_rng(0)
EXPERT = (RNG.normal(size=(400, 2)) @ [[2, 1], [0, 0.5]]).astype(np.float32)
LEARNER = (RNG.normal(size=(300, 2)) * 3 + 1).astype(np.float32)
ACTIONS = (3 * EXPERT[:, :1] + RNG.normal(size=(400, 1)) * 4).astype(np.float32)


def fitted(spec, obs, actions, learner=LEARNER, alpha=0.5):
    net = DensityRatio(spec, alpha)
    net.watch(torch.tensor(obs), torch.tensor(actions), torch.arange(len(obs)))
    net.track(torch.tensor(learner))
    return net


def density(data, at):
    return multivariate_normal(data.mean(0), np.cov(data.T)).pdf(at)


@pytest.mark.parametrize("alpha", [0.2, 1.0])
def test_the_reward_matches_scipy_densities(alpha):
    joint = np.hstack([EXPERT, ACTIONS])
    expert, learner = density(EXPERT, EXPERT), density(LEARNER, EXPERT)
    expected = density(joint, joint) / (alpha * expert + (1 - alpha) * learner)
    reward = fitted(BOX, EXPERT, ACTIONS, alpha=alpha)(torch.tensor(EXPERT), torch.tensor(ACTIONS))
    assert reward.numpy() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "obs", [EXPERT * [1, 0], EXPERT[:, [0, 0]], EXPERT[:1]], ids=["constant", "copied", "one step"]
)
def test_singular_covariances_give_finite_rewards_that_favour_the_expert(obs):
    obs = obs.astype(np.float32)
    net = fitted(BOX, obs, 2 * obs[:, :1], learner=LEARNER[:, [0, 0]] * 1000)
    states = torch.tensor(obs)
    same, other = net(states, 2 * states[:, :1]), net(states, 2 * states[:, :1] + 1)
    assert same.isfinite().all()
    assert same.mean() > other.mean() >= 0
    assert net(torch.full((1, 2), 1e6), torch.zeros(1, 1)).isfinite().all()


def test_a_reward_depends_neither_on_its_batch_nor_on_the_units_of_states():
    obs, actions = torch.tensor(EXPERT), torch.tensor(ACTIONS)
    reward = fitted(BOX, EXPERT, ACTIONS)(obs, actions)
    scaled = fitted(BOX, EXPERT * 1e4, ACTIONS, LEARNER * 1e4)
    torch.testing.assert_close(scaled(obs[:1] * 1e4, actions[:1]), reward[:1])


@pytest.mark.parametrize("classes", [[1], [0, 3], [0, 2, 3]])
def test_discrete_actions_get_their_own_probability_and_unseen_ones_none(classes):
    edges = np.quantile(EXPERT[:, 0], np.linspace(0, 1, len(classes) + 1)[1:-1])
    actions, spec = np.array(classes)[np.digitize(EXPERT[:, 0], edges)], Spec((2,), choices=4)
    net, obs = DensityRatio(spec), torch.tensor(EXPERT)
    net.load_state_dict(fitted(spec, EXPERT, actions, learner=EXPERT).state_dict())
    probs = torch.stack([net(obs, torch.full((400,), action)) for action in range(4)], 1)
    torch.testing.assert_close(probs.sum(1), torch.ones(400))  # r = π_E where the densities agree
    assert probs[range(400), actions].mean() > 0.85
    assert not probs[:, sorted({0, 1, 2, 3} - {*classes})].any()
