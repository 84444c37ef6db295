"""The worth of an ending, by every way in."""

import io

import gymnasium
import numpy as np
import pytest
import torch
from PIL import Image

import rlhf_lab
from rlhf_lab import LabError, Preferences
from rlhf_lab.algos.critic import RewardScaler
from rlhf_lab.annotators.human.clips import _film
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.answers import Question
from rlhf_lab.data.control.thumbnails import thumbnails
from rlhf_lab.nets.ending import AbsorbingState
from rlhf_lab.queries.endings import ending_pairs
from rlhf_lab.queries.store import LabelStore
from tests.engine.test_resume import assert_same_run, crash_at, resume
from tests.helpers import finish, labels_of, make_loop, pairs_of, quick, replay_of, train
from tests.labelling import Person, asking

STAY, LEAVE = 0, 1


class Door(gymnasium.Env):
    """Each step pays `pay`. Leaving ends the episode: for 3 more if the door is lit, else -3."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay=0.1, opens_at=0):
        self.pay, self.opens_at = pay, opens_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.light = self.np_random.choice([-1, 1], 1).astype(np.float32)
        return self.light

    def step(self, action):
        self.steps += 1
        leaves, lit = bool(action == LEAVE) and self.steps > self.opens_at, float(self.light[0])
        return self.draw(), self.pay + 3 * lit * leaves, leaves, False, {}


gymnasium.register("Door-v0", Door, max_episode_steps=8)
DOOR = "env=gym", "env.id=Door-v0", "env.segment_steps=3"
LIT, DARK = [1.0], [-1.0]


def door_labels(pay, flags=True):
    """Arrays of random segments, with a fifth of the labels flipped."""
    rng, count, steps = np.random.default_rng(0), 400, 4
    obs = rng.choice([-1.0, 1.0], (2, count, steps, 1))
    leaves = rng.random((2, count, steps)) < 0.2
    mask = leaves.cumsum(-1) == leaves
    returns = ((pay + 3 * obs[..., 0] * leaves) * mask).sum(-1)
    label = np.sign(np.round(returns[1] - returns[0], 6)) * rng.choice([1, 1, 1, 1, -1], count)
    arrays = {"obs": obs, "act": leaves.astype(int), "mask": mask}
    arrays |= {"terminated": leaves.any(-1)} if flags else {}
    sides = {f"{name}_{s}": x[at] for name, x in arrays.items() for at, s in enumerate("ab")}
    return sides | {"label": (label + 1) / 2}


def worth(reward, gamma=0.9):
    """Of leaving by the dark door, of staying for ever, and of leaving by the lit one."""
    dark, stay, lit = reward([DARK, LIT, LIT], [LEAVE, STAY, LEAVE], [True, False, True], gamma)
    return dark, stay / (1 - gamma), lit


@pytest.mark.parametrize("method", ["adaptive", "rime"])
def test_a_fit_prices_each_ending_and_a_saved_one_pays_the_same(method, tmp_path):
    reward = rlhf_lab.fit_reward(Preferences.from_arrays(**door_labels(0.1, flags=True)), method)
    dark, stay, lit = worth(reward, gamma=0.99)
    assert dark < stay < lit
    reward.save(tmp_path)
    env = rlhf_lab.LearnedRewardWrapper(gymnasium.make("Door-v0"), tmp_path, gamma=0.99)
    obs, _ = env.reset(seed=0)
    assert env.step(LEAVE)[1] == pytest.approx(lit if obs[0] > 0 else dark, rel=1e-4)

    obs, _ = env.reset(seed=0)
    for _ in range(8):  # to the time limit, which pays nothing more
        expected = reward([obs], [STAY], [False])
        obs, paid, _, truncated, _ = env.step(STAY)
        assert paid == pytest.approx(expected[0], rel=1e-4)
    assert truncated
    with pytest.warns(UserWarning, match="terminated"):
        reward([LIT], [LEAVE])
    with pytest.raises(LabError, match="terminated has 2 values"):
        reward([LIT], [LEAVE], [True, False])


def test_going_on_wins_where_its_steps_pay_more_than_the_goal():
    reward = rlhf_lab.fit_reward(
        Preferences.from_arrays(**door_labels(4.0, flags=True)), "bradley_terry"
    )
    dark, stay, lit = worth(reward)
    assert dark < lit < stay


@pytest.mark.filterwarnings("error")
def test_with_masks_alone_the_steps_own_rewards_price_the_endings():
    data = Preferences.from_arrays(**door_labels(0.1, flags=False))
    dark, stay, lit = rlhf_lab.fit_reward(data + data, "bradley_terry")(
        [DARK, LIT, LIT], [LEAVE, STAY, LEAVE]
    )
    assert dark < 0 < stay < lit


def test_a_file_says_which_segments_terminated_or_else_its_masks_do():
    arrays = {f"{name}_{s}": np.zeros((3, 4, 1)) for name in ("obs", "act") for s in "ab"}
    arrays |= {"label": np.zeros(3), "mask_a": np.arange(4) < [[3], [2], [3]]}
    arrays |= {"mask_b": np.arange(4) < [[3], [3], [1]]}

    def ended(**more):
        return Preferences.from_arrays(**arrays | more).labels().items.terminated

    assert ended().tolist() == [[False, False], [True, False], [False, True]]
    assert ended(terminated_a=[1, 0, 0]).tolist() == [[True, False], [False, False], [False, True]]
    assert ended(terminated_a=[0, 0, 0], terminated_b=[0, 0, 0]) is None
    longer = {name: np.zeros((1, 6, 1)) for name in ("obs_a", "obs_b", "act_a", "act_b")}
    both = Preferences.from_arrays(**arrays) + Preferences.from_arrays(**longer, label=[0])
    assert torch.equal(both.labels().items.terminated[:3], ended())
    with pytest.raises(LabError, match="terminated_b must be true or false for each of the 3"):
        ended(terminated_b=[1, 0])


def test_pairs_about_endings_have_one_and_take_no_time_limit_for_one():
    replay = replay_of([".......t.x......t..", "..x.........x......"])
    pairs = ending_pairs(replay, 200, (2, 6), 100, Stream(0))
    lengths = pairs.mask.sum(-1)
    last = replay[pairs.id + 2 * (lengths - 1)]
    assert torch.equal(pairs.terminated, last.terminated) and last.truncated.any()
    assert pairs.terminated.any(-1).all() and 0.2 < pairs.terminated.all(-1).float().mean() < 0.5
    assert set(lengths[~pairs.terminated].tolist()) == {2, 6}
    assert abs(pairs.terminated.float().mean(0).diff()) < 0.15


def test_the_store_keeps_its_order_when_longer_segments_arrive():
    store, short = LabelStore(torch.device("cpu")), labels_of([0, 1], pairs_of(torch.ones(2, 2, 2)))
    long = labels_of([0.5], pairs_of(torch.ones(1, 2, 5)).padded(5))
    for labels in short, long, short:
        store.add(labels)
    assert len(store) == 5 and store.all().target[:, 0, 1].tolist() == [0, 1, 0.5, 0, 1]
    assert store.all().items.mask[:, 0].sum(-1).tolist() == [2, 2, 5, 2, 2]


@pytest.mark.parametrize(("algo", "pay"), [("awr", -1), ("ppo", 0.1)])
def test_a_policy_leaves_by_the_lit_door_alone(algo, pay):
    sizes = "steps=1400", "algo.n_steps=25", "labels.budget=200", "labels.rounds=5", "algo.lr=0.01"
    loop = make_loop(quick(*DOOR, f"+env.kwargs.pay={pay}", f"algo={algo}", *sizes))
    finish(loop)
    assert loop.algo.policy.greedy(torch.tensor([LIT, DARK])).tolist() == [LEAVE, STAY]


def test_the_budget_waits_while_every_pair_ties_and_then_goes_to_endings():
    late = "+env.kwargs.opens_at=35", "env.episode_steps=50", "labels.budget=100", "labels.rounds=5"
    loop = make_loop(quick(*DOOR, *late, "reward_model=bradley_terry"))
    counts = [row["labels/count"] for row in finish(loop) if "labels/count" in row]
    assert counts[:5] == [20, 22, 24, 26, 28] and counts[-1] == 100
    assert loop.labels().items.terminated[28:].any(-1).float().mean() >= 0.9


def test_a_cost_that_never_varies_is_kept_until_an_episode_ends():
    scale, cost = RewardScaler(0.9, memory=0.8), torch.full((4, 2), -7.0)
    ended = torch.zeros(4, 2, dtype=torch.bool)
    torch.testing.assert_close(scale(cost, ended), torch.full((4, 2), -0.1))
    ended[3, 0] = True
    scaled = scale(cost, ended)
    assert scaled[ended] > 0 and not scaled[~ended].any()


def test_a_run_whose_endings_come_late_resumes_exactly_and_exports_them(tmp_path):
    words = *DOOR, "reward_model=surf", "reward_model.trainer.max_updates=3", "steps=96"
    late = "+env.kwargs.opens_at=10", "env.episode_steps=16", "algo.n_steps=2"
    train(tmp_path / "whole", *words, *late)
    crash_at(56, tmp_path / "broken", *words, *late)
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert Preferences.load(tmp_path / "whole/labels.npz").labels().items.terminated.any()


def test_people_label_endings_and_are_shown_them(tmp_path):
    with asking(tmp_path, *DOOR) as loop:
        person = Person(loop.annotator.url)
        for _ in range(loop.annotator.asked):
            person.answer(tmp_path)
        loop.iterate()
        pairs = loop.labels().items
    pair = pairs[pairs.terminated[:, 0] != pairs.terminated[:, 1]][0]
    said = [b"The episode ended" in picture.content for picture in thumbnails(pair.trimmed())]
    assert said == pair.terminated.tolist()

    class Camera:
        frames_per_second = 10

        def film_scene(self, scene, first_obs):
            return [np.full((100, 100, 3), 255, np.uint8)] * 3

    for side in range(2):
        clip = _film(Camera(), Question(0, False, pair=pair, scenes=[{}, {}]), side)
        with Image.open(io.BytesIO(clip.content)) as image:
            image.seek(image.n_frames - 1)
            assert (image.convert("L").getpixel((0, 0)) < 100) == pair.terminated[side]


def test_pdeil_goes_on_paying_only_where_the_experts_episodes_terminate(tmp_path):
    steps = {"obs": np.float32([DARK, LIT] * 20), "actions": np.array([STAY, LEAVE] * 20)}
    ends, paid = steps["actions"] == LEAVE, []
    for terminated in ends, ends & False:
        np.savez(tmp_path / "a.npz", **steps, terminated=terminated, truncated=ends & ~terminated)
        shown = f"reward_model.demonstrations={tmp_path / 'a.npz'}"
        loop = make_loop(quick(*DOOR, "reward_model=pdeil", shown, "algo.gamma=0.9"))
        loop.iterate()
        taken = loop.replay.latest(28).flatten()
        last = taken[taken.terminated & (taken.obs[:, 0] > 0)]
        paid.append(float((loop.reward_model(last) / loop.reward_model.step_rewards(last)).mean()))
    assert paid == pytest.approx([10, 1])


@pytest.mark.parametrize(
    ("gamma", "step_reward", "expected"),
    [(0.99, 1, 60), (0.95, 1, 0), (0.95, -1, 30)],
)
def test_an_endings_worth_is_fitted_to_the_learners_horizon(gamma, step_reward, expected):
    """Worth 30 steps, it loses to 50 of going on. So it must lose to 20 or 100 too."""
    state = AbsorbingState(members=1, inputs=2)
    state.span, state.outlasted, state.step_reward = 50, True, step_reward
    assert state.for_horizon(torch.tensor(30.0), gamma) == pytest.approx(expected, abs=1e-4)
