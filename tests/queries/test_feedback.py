import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlhf_lab.core.clock import Clock
from rlhf_lab.core.parts import Annotator
from rlhf_lab.core.rng import Stream
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.queries.feedback import Feedback, round_size
from tests.helpers import SPEC, finish, make_loop, quick, replay_of, toy

NET = RewardEnsemble(SPEC)


def questions(total, stride, **settings):
    """How many pairs are asked about at each step."""
    asked, clock, replay = {}, Clock(total), replay_of(["." * 8])

    class Listener(Annotator):
        def collect(self):
            return None

        def ask(self, pairs):
            assert (pairs.id[:, 0] != pairs.id[:, 1]).all()
            asked[clock.step] = len(pairs)

    feedback = Feedback(SPEC, Listener(), Stream(0), **settings)
    while not clock.done:
        clock.advance(stride)
        feedback.ask(replay, NET, clock)
    return asked


def test_the_schedules():
    sizes = [round_size(100, name, 750, 1000) for name in ("constant", "decay", "increase")]
    assert sizes == [100, 25, 398]


def test_the_last_round_is_cut_to_the_budget():
    assert questions(100, 10, budget=10, rounds=3, every=20) == {10: 4, 30: 4, 50: 2}


@pytest.mark.parametrize(
    ("spread", "steps"), [(0.5, [10, 20, 30, 40, 50]), (1, [10, 30, 50, 70, 90])]
)
def test_the_rounds_are_spread_over_a_share_of_the_run(spread, steps):
    assert questions(100, 10, budget=10, rounds=5, spread=spread) == dict.fromkeys(steps, 2)


def test_the_first_round_waits_for_enough_steps():
    assert min(questions(20_000, 10)) == 1000


@given(
    st.integers(1, 300),
    st.integers(1, 12),
    st.integers(1, 120),
    st.sampled_from(["constant", "decay", "increase"]),
)
def test_the_budget_is_spent_exactly(budget, rounds, stride, schedule):
    asked = questions(100, stride, budget=budget, rounds=rounds, schedule=schedule)
    assert sum(asked.values()) == budget


@pytest.mark.parametrize("sampler", ["disagreement", "kcenter_entropy"])
def test_a_sampler_changes_every_round_but_the_first(sampler):
    ids = []
    for name in "uniform", sampler:
        loop = make_loop(quick(*toy(), f"sampler={name}"))
        finish(loop)
        ids.append(loop.reward_model.labels().items.id.tolist())
    assert len(ids[1]) == 30
    assert ids[0][:10] == ids[1][:10]
    assert ids[0][10:20] != ids[1][10:20]
