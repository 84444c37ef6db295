import numpy as np
import pytest
from scipy import special

from rlhf_lab.auditing.comparisons import Ballots
from rlhf_lab.auditing.crowd import Crowd
from rlhf_lab.auditing.judgement import judge
from rlhf_lab.auditing.rate import CommonRate, Fit


def simulate(count, strength, rate):
    """A model whose margins are calibrated log-odds, and one vote on each pair."""
    rng = np.random.default_rng(0)
    margin = strength * rng.normal(size=count)
    second = (rng.random(count) < special.expit(margin)) != (rng.random(count) < rate)
    return margin, Ballots(np.arange(count), 2 * second - 1, np.zeros(count, int), count, 1)


@pytest.mark.parametrize("rate", [0, 0.1, 0.3])
def test_the_models_own_mistakes_are_left_out_of_the_rate(rate):
    margin, ballots = simulate(8000, 4, rate)
    assert (margin * ballots.sign < 0).mean() > rate + 0.04
    assert CommonRate(margin, ballots).best.rate == pytest.approx(rate, abs=0.02)


def test_a_weak_model_gives_only_an_upper_bound_and_removes_nothing():
    margin, ballots = simulate(600, 0.7, 0.1)
    judged = judge(ballots, margin, None, "reward")
    assert judged.basis == "upper bound"
    assert judged.interval[0] < 0.1 < judged.rate
    assert not judged.wrong.any()


def test_two_votes_against_one_by_bayes_rule():
    ballots = Ballots(np.zeros(3, int), np.array([1, 1, -1]), np.zeros(3, int), 1, 1)
    crowd = Crowd(ballots, np.zeros(1), Fit(rate=0.2, scale=1))
    assert crowd.p_wrong() == pytest.approx([0.2, 0.2, 0.8])
