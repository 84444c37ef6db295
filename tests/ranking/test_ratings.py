"""The statistics, on arrays."""

import numpy as np
import pytest
from scipy.special import expit

from rlhf_lab.ranking.bradley_terry import ELO, Schedule, fit
from rlhf_lab.ranking.judges import describe
from rlhf_lab.ranking.panel import Panel
from rlhf_lab.ranking.ratings import Answers, Rater


def panel(a, b, *verdicts, prompt=None, longer=None):
    said = np.array(verdicts, float).reshape(-1, len(a))
    prompt = np.arange(len(a)) if prompt is None else prompt
    schedule = Schedule(np.array(a), np.array(b), prompt, max(*a, *b) + 1)
    longer = np.zeros(len(a)) if longer is None else longer
    return Panel(schedule, said, -np.ones_like(said), longer, 1 - said)


def checks(people, battles, chance=0.1):
    outcome, chances = np.full(len(people), np.nan), np.zeros(len(people))
    outcome[battles], chances[battles] = people[battles], chance
    return Answers(outcome, chances, 0 * chances)


def contest(worth, favour=0.0, first=0.0, wordy=0.0, battles=4000, seed=0):
    """A judge's panel, and what people say. Both see the same luck in each battle."""
    rng, worth = np.random.default_rng(seed), np.array(worth) / ELO
    a = rng.integers(0, len(worth), battles)
    b = (a + rng.integers(1, len(worth), battles)) % len(worth)
    seen, longer = worth + np.array(favour) / ELO, rng.normal(size=battles)
    luck = rng.logistic(size=battles)
    own = np.where(rng.random(battles) < 0.6, luck, rng.logistic(size=battles))
    said = seen[b] - seen[a] + own - first + wordy * longer > 0
    return panel(a, b, said, longer=longer), 1.0 * (worth[b] - worth[a] + luck > 0)


def test_ten_wins_to_one_are_400_points_and_a_tie_is_half_a_win():
    for said in [1] * 100 + [0] * 10, [1] * 90 + [0.5] * 20:
        ratings = Rater(panel([0] * 110, [1] * 110, said)).given()
        assert ratings.middle * ELO == pytest.approx([-200, 200])
        assert ratings.win_rate(1, 0)[0] == pytest.approx(10 / 11)
        assert ratings.ranks.tolist() == [[2, 1], [2, 1]]


def test_the_fit_finds_the_ratings_behind_exact_chances():
    true = np.array([-3, -0.5, 0.25, 3.25])
    assert fit(expit(true[:, None] - true)).ratings == pytest.approx(true)


def test_the_interval_of_a_win_rate_is_the_binomial_one():
    _, low, high = Rater(panel([0] * 400, [1] * 400, [1] * 240 + [0] * 160)).given().win_rate(1, 0)
    assert (low, high) == pytest.approx((0.551, 0.647), abs=0.004)


def test_repeats_on_one_prompt_add_nothing():
    said = np.tile([1, 1, 1, 0, 0], 10)
    once = Rater(panel([0] * 50, [1] * 50, said)).given()
    prompt = np.arange(50).repeat(9)
    often = Rater(panel([0] * 450, [1] * 450, said.repeat(9), prompt=prompt)).given()
    assert often.win_rate(1, 0) == pytest.approx(once.win_rate(1, 0), abs=0.005)

    # So it is with checks, of which these are a third.
    unjudged = Rater(panel([0] * 450, [1] * 450, prompt=prompt))
    checked = unjudged.given(checks(1.0 * said.repeat(9), np.arange(0, 450, 3)))
    assert checked.win_rate(1, 0) == pytest.approx(once.win_rate(1, 0), abs=0.02)


def test_an_unbroken_record_is_finite_and_a_short_one_proves_nothing():
    short, long = (Rater(panel([0] * n, [1] * n, [1] * n)).given() for n in (3, 40))
    assert np.isfinite(long.draws).all()
    assert short.win_rate(1, 0)[1] < 0.5 < 0.85 < long.win_rate(1, 0)[1]


def test_with_every_battle_checked_the_judge_has_no_say():
    judged, people = contest([0, 50, 150], favour=[300, 0, 0], battles=300)
    ratings = Rater(judged).given(checks(people, np.arange(300), 0))
    assert ratings.middle == pytest.approx(fit(judged.schedule.wins(people)).ratings, abs=1e-6)
    assert ratings.basis == "checks"


def test_checks_reverse_a_judge_who_favours_the_worse_of_two():
    judged, people = contest([0, 80], favour=[200, 0])
    rater = Rater(judged)
    assert rater.given().win_rate(1, 0)[2] < 0.5
    _, low, high = rater.given(checks(people, np.arange(400))).win_rate(1, 0)
    assert 0.5 < low < expit(80 / ELO) < high


def test_intervals_hold_under_a_biased_judge_and_beat_the_checks_alone():
    held, widths = [], []
    for seed in range(40):
        judged, people = contest([0, 0], favour=[150, 0], battles=1000, seed=seed)
        _, low, high = Rater(judged).given(checks(people, np.arange(100))).win_rate(0, 1)
        held, widths = [*held, low < 0.5 < high], [*widths, high - low]
    assert sum(held) >= 36 and np.mean(widths) < 0.18  # the checks alone have 0.196


def test_checks_count_by_their_chances():
    """The judge is right where it says b, and guesses where it says a. Ties make that no line."""
    said, people = np.tile([1, 0.5, 0, 0], 500), np.tile([1.0, 1, 0, 1], 500)
    drawn = np.r_[np.arange(1, 2000, 4), np.arange(0, 200, 4), np.arange(2, 200, 4), 3:200:4]
    answers = checks(people, drawn, np.where(said[drawn] == 0.5, 1, 0.1))
    rate = Rater(panel([0] * 2000, [1] * 2000, said)).given(answers).win_rate(1, 0)[0]
    assert rate == pytest.approx(0.75, abs=0.03)


def test_corrections_of_ones_own_picking_teach_nothing():
    judged, people = contest([0, 0, 0])
    wrong = np.flatnonzero((people != judged.pooled) & (judged.schedule.b == 2) & (people == 1))[
        :60
    ]
    rater, drawn = Rater(judged), np.setdiff1d(np.arange(3700, 4000), wrong)
    assert rater.given(checks(people, wrong, 0)).basis == "judges"
    both = checks(people, np.r_[drawn, wrong], np.r_[drawn * 0 + 0.1, wrong * 0])
    assert np.flatnonzero(rater.given(both).weight).tolist() == drawn.tolist()
    assert rater.given(checks(people, drawn, 0)).basis == "picked checks"


def test_proposals_go_to_the_model_with_few_battles():
    a, b = [0] * 2000 + [1] * 100, [1] * 2000 + [2] * 100
    rater = Rater(panel(a, b, np.arange(2100) % 2))
    shares = rater.shares(rater.given(), 100)
    assert shares.sum() == pytest.approx(1) and shares.min() > 0
    assert 0.3 < shares[2000:].sum() < 0.6


def test_the_checks_to_settle_it_are_those_of_a_power_calculation():
    def needed(wins, battles):
        said = np.arange(battles) < wins
        return Rater(panel([0] * battles, [1] * battles, said)).given().checks_to_settle()

    assert needed(60_000, 100_000) == pytest.approx(2.8**2 * 0.2 / 0.1**2, rel=0.02)
    assert needed(52, 100) == np.inf


@pytest.mark.parametrize("habit", [None, "first", "wordy", "favour"])
def test_a_judge_is_charged_with_its_own_habit_alone(habit):
    habits = {"first": 1.0, "wordy": 1.0, "favour": [0, 0, 250, 0, 0, 0]}
    judged, people = contest(np.arange(6) * 60, **{habit: habits[habit]} if habit else {})
    ratings = Rater(judged).given(checks(people, np.arange(1500)))
    found = describe(judged, ratings, 0, list("abcdef"))
    favoured = [one["model"] for one in found["favours"] if one["low"] > 0]
    charges = found["position"]["found"], found["length"]["found"], favoured == ["c"]
    assert charges == tuple(habit == one for one in habits)
    assert found["agreement"] == pytest.approx((people == judged.pooled)[:1500].mean())


def test_a_leaning_to_position_cannot_be_told_where_each_model_keeps_its_side():
    judged = panel([0] * 100, [1, 2] * 50, np.arange(100) % 5 == 0)
    assert describe(judged, Rater(judged).given(), 0, list("abc"))["position"] is None
