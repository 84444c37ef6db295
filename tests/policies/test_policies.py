import pytest
import torch
from torch import distributions

from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.policies.control import Categorical, ControlPolicy
from rlhf_lab.policies.squashed import SquashedPolicy

BOX = Spec((2,), low=(0.0, -1.0), high=(4.0, 1.0))


def sampled(kind, spec=BOX, **settings):
    rng = Stream(0)
    with rng.initialising():
        policy = kind(spec, **settings)
    obs = rng.normal(50, 2)
    return policy, obs, *policy.sample(obs, rng)


def test_gaussian_densities_match_torch():
    policy, obs, action, logp = sampled(ControlPolicy, std=0.5)
    reference = distributions.Normal(policy.head(policy.features(obs)), 0.5)
    unit = (action - torch.tensor([2, 0])) / torch.tensor([2, 1])
    scores = policy.score(obs, action)
    torch.testing.assert_close(logp[:, 0], reference.log_prob(unit).sum(-1))
    torch.testing.assert_close(scores.logp, logp)
    torch.testing.assert_close(scores.entropy[:, 0], reference.entropy().sum(-1))


def test_only_means_outside_the_range_are_penalised():
    policy, obs, action, _ = sampled(ControlPolicy)
    policy.head.weight.data.zero_()
    policy.head.bias.data = torch.tensor([-3.0, 0.9])
    assert policy.score(obs, action).penalty.unique().tolist() == [2.0]
    assert policy.greedy(obs)[0].tolist() == pytest.approx([0, 0.9])


def test_the_std_follows_its_schedule():
    policy, *_ = sampled(ControlPolicy, std=0.5, final_std=0.1)
    policy.anneal(0.75)
    assert policy.distribution.log_std.exp().tolist() == pytest.approx([0.2, 0.2])


def test_categorical_samples_follow_their_probabilities():
    probs = torch.tensor([0.7, 0.2, 0.1])
    logits = probs.log().expand(20_000, 3)
    action, logp = Categorical().sample(logits, Stream(0))
    torch.testing.assert_close(action.bincount() / 20_000, probs, atol=0.01, rtol=0)
    torch.testing.assert_close(logp[:, 0], probs[action].log())
    assert Categorical().score(logits, action)[1][0].item() == pytest.approx(0.80182, abs=1e-5)


def test_squashed_densities_match_torch():
    policy, obs, action, logp = sampled(SquashedPolicy, hidden=[8])
    mean, spread = policy.head(policy.features(obs)).chunk(2, -1)
    normal = distributions.Normal(mean, (-5 + 3.5 * (spread.tanh() + 1)).exp())
    reference = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    expected = reference.log_prob(policy.actions.to_unit(action)).sum(-1, keepdim=True)
    torch.testing.assert_close(logp, expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(policy.score(obs, action).logp, expected, atol=1e-3, rtol=0)
