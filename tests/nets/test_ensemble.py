from dataclasses import replace

import pytest
import torch

from rlhf_lab import Preferences, fit_reward
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.additive import Distance
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.nets.layers import Moments
from tests.helpers import SPEC, pairs_of

PIXELS = Spec((4, 84, 84), choices=3, stacked_frames=True, score_rows=((0, 12),))


def ensemble(spec=SPEC, **settings):
    with Stream(0).initialising():
        return RewardEnsemble(spec, **settings)


def test_running_moments_are_those_of_all_the_data():
    data, moments = Stream(0).normal(100, 2) * 3 + 7, Moments(2)
    for batch in data.split([1, 9, 90]):
        moments.update(batch)
    torch.testing.assert_close(moments.mean, data.mean(0))
    torch.testing.assert_close(moments.variance, data.var(0, correction=0))


def test_members_disagree_on_unseen_pairs():
    probs = ensemble().log_probs(pairs_of(Stream(1).normal(20, 2, 4))).exp()
    assert probs.std(0).min() > 1e-4


def test_a_segment_scores_the_sum_of_its_unmasked_steps():
    net, pairs = ensemble(), pairs_of([[[1, 2, 3], [4, 5, 6]]])
    pairs = replace(pairs, mask=torch.tensor([[[1, 1, 1], [1, 0, 0]]]).bool())
    steps = net.member_rewards(torch.arange(1.0, 5)[:, None], torch.zeros(4, 1))
    expected = torch.stack([steps[:, :3].sum(1), steps[:, 3]], 1)
    torch.testing.assert_close(net.logits(pairs.map(net.share))[:, 0, 0], expected)


def test_probabilities_are_averaged_and_their_log_survives_underflow():
    net, pairs = ensemble(), pairs_of([[[1.0], [-2.0]]])
    torch.testing.assert_close(net.mean_log_probs(pairs).exp(), net.log_probs(pairs).exp().mean(0))
    net = ensemble(members=1)
    net.mlp[-1].weight.data *= 1e6
    assert -torch.inf < net.mean_log_probs(pairs).min() < -200


def test_the_reward_sees_an_action_as_the_environment_clipped_it():
    reward = ensemble()(torch.zeros(3, 1), torch.tensor([[1.0], [9.0], [0.0]]))
    assert reward[0] == pytest.approx(reward[1]) != reward[2]


def test_the_pixel_reward_is_blind_to_the_score_rows_only():
    pictures = Stream(0).integers(256, 1, 4, 84, 84).byte().repeat(3, 1, 1, 1)
    pictures[1, :, :12] = 0
    pictures[2, :, 12] = 0
    original, no_score, other = ensemble(PIXELS)(pictures, torch.zeros(3).long()).tolist()
    assert no_score == pytest.approx(original, abs=1e-7)
    assert other != pytest.approx(original, abs=1e-5)


def test_each_pixel_member_sees_its_own_batch():
    net, pictures = ensemble(PIXELS), Stream(0).integers(256, 3, 2, 4, 84, 84).byte()
    actions = torch.zeros(3, 2).long()
    alone = torch.stack([net.member_rewards(pictures[m], actions[m])[m] for m in range(3)])
    torch.testing.assert_close(net.rewards(pictures, actions), alone)


def test_a_distance_is_the_length_of_the_projected_offset():
    distance = Distance(members=1, inputs=3, size=2)
    distance.load_state_dict(
        {"weight": torch.tensor([[[1.0, -1, 0], [0, 0, 2]]]), "bias": torch.tensor([[[0.0], [2]]])}
    )
    assert distance(torch.tensor([[[5.0], [2], [1]]])).item() == pytest.approx(5, abs=1e-4)


def test_a_distance_finds_a_hands_offset_from_an_object_among_other_inputs():
    rng, still = Stream(0), torch.zeros(1000, 1, 1)
    obs = rng.normal(2, 1000, 1, 12)
    gap = (obs[..., 0, :2] - obs[..., 0, 2:4]).norm(dim=-1)
    label = (gap[1] < gap[0]) ^ (rng.uniform(1000) < 0.2)
    data = Preferences.from_arrays(
        obs_a=obs[0], obs_b=obs[1], act_a=still, act_b=still, label=label.float()
    )
    weight = fit_reward(data, net={"additive": True}, rounds=4).net.mlp.distance.weight
    form = (weight.mT @ weight).mean(0)
    assert set(form.diag().topk(4).indices.tolist()) == {0, 1, 2, 3}
    assert max(form[0, 2], form[1, 3]) < -0.5 * form.diag()[:4].mean()


def test_an_additive_reward_levels_off_where_more_is_no_better_and_ignores_other_inputs():
    rng, still = Stream(0), torch.zeros(1000, 1, 1)
    obs = rng.normal(2, 1000, 1, 12)
    true = obs[..., 0, 0].clamp(-1, 0) + obs[..., 0, 1] / 4
    label = (true[1] > true[0]) ^ (rng.uniform(1000) < 0.2)
    data = Preferences.from_arrays(
        obs_a=obs[0], obs_b=obs[1], act_a=still, act_b=still, label=label.float()
    )
    reward = fit_reward(data, net={"additive": True}, rounds=4)
    probes = torch.zeros(4, 12)
    probes[:, 0], probes[3, 2:] = torch.tensor([-1, 0.5, 2, 0.5]), 1
    low, enough, more, others = reward(probes, still[:4, 0])
    assert max(abs(more - enough), abs(others - enough)) < 0.3 * (enough - low)


def test_an_additive_reward_keeps_rising_beyond_the_labels_where_more_was_always_better():
    rng, still = Stream(0), torch.zeros(1000, 1, 1)
    obs = rng.normal(2, 1000, 1, 12)
    label = (obs[1, :, 0, 0] > obs[0, :, 0, 0]) ^ (rng.uniform(1000) < 0.2)
    data = Preferences.from_arrays(
        obs_a=obs[0], obs_b=obs[1], act_a=still, act_b=still, label=label.float()
    )
    reward = fit_reward(data, net={"additive": True}, rounds=4)
    probes = torch.zeros(4, 12)
    probes[:, 0] = torch.tensor([-1, 1, 2, 4])
    usual, _, beyond = torch.as_tensor(reward(probes, still[:4, 0])).diff()
    assert beyond > 0.6 * usual > 0


def test_bfloat16_changes_rewards_and_gradients_by_rounding_alone():
    obs, action = Stream(0).normal(3, 5000, 3), Stream(1).normal(3, 5000, 1)
    found = []
    for bfloat16 in False, True:
        net = ensemble(Spec((3,), low=(-2.0,), high=(2.0,)), hidden=[128, 128], bfloat16=bfloat16)
        rewards = net.rewards(obs, action)
        found.append((rewards, *torch.autograd.grad(rewards.mean(), net.mlp[0].weight)))
    for exact, rounded in zip(*found, strict=True):
        assert rounded.dtype == torch.float32
        assert 0 < (rounded - exact).norm() < 0.03 * exact.norm()
