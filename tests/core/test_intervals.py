import numpy as np
import pytest

from rlhf_lab.core.intervals import effective_count, grouped_interval
from rlhf_lab.core.win_rate import length_controlled


def test_repeats_of_one_vote_count_once():
    values = np.arange(200) % 2
    once = effective_count(values, np.arange(200))
    assert once == pytest.approx(196.6, abs=0.1)
    assert effective_count(values.repeat(5), np.arange(200).repeat(5)) == pytest.approx(once)
    assert grouped_interval(np.ones(30), np.arange(30) % 3) == pytest.approx((0.4385, 1), abs=1e-4)


@pytest.mark.parametrize("prompts", [4, 30])
def test_the_interval_covers_where_votes_on_a_prompt_go_together(prompts):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        groups = np.arange(prompts).repeat(rng.integers(1, 40, prompts))
        hits = rng.random(len(groups)) < rng.beta(1.4, 0.6, prompts)[groups]
        low, high = grouped_interval(hits * 1.0, groups)
        covered.append(low <= 0.7 <= high)
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize(("merit", "liking"), [(0, 2), (0, 99), (1.5, 0), (-1, 2)])
def test_length_control_finds_the_win_rate_at_equal_length(merit, liking):
    rng, truth, found = np.random.default_rng(0), 1 / (1 + np.exp(-merit)), []
    for _ in range(30):
        longer_by = rng.normal(60, 100, 32)
        wins = 1.0 * (rng.logistic(merit + liking * longer_by / 100) > 0)
        found.append((wins.mean(), *length_controlled(wins, longer_by, wins < 0, np.arange(32))))
    raw, rate, low, high = np.array(found).T
    assert np.mean((low < truth) & (truth < high)) >= 0.9
    assert abs(rate.mean() - truth) < 0.08 and (raw.mean() > truth + 0.15) == bool(liking)


def test_it_claims_nothing_if_one_side_is_always_longer_or_both_are_the_same():
    longer_by, groups = np.linspace(90, 110, 40), np.arange(40)
    _, low, high = length_controlled(np.ones(40), longer_by, np.zeros(40, bool), groups)
    assert low < 0.3 and high > 0.9
    same = length_controlled(np.full(40, 0.5), 0 * longer_by, np.ones(40, bool), groups)
    assert same == pytest.approx([0.5] * 3, abs=0.03)
