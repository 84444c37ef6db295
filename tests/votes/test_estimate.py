"""The statistics of `estimate`, on simulated margins and votes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

from rlhf_lab.auditing.cleaning import removal_bar
from rlhf_lab.core.rng import Stream
from rlhf_lab.votes.checks import UNCHECKED, Checks, Round, checked_rate
from rlhf_lab.votes.estimate import Estimator, estimate, p_wrong
from rlhf_lab.votes.items import content_id
from rlhf_lab.votes.predictions import Predictions, blend_weights
from rlhf_lab.votes.proposals import propose
from rlhf_lab.votes.table import NO_SIDE, VoteTable


def table_of(item, choice, who=0):
    ids, none = 2 * item[:, None] + [0, 1], np.zeros(len(item), bool)
    return VoteTable.of(ids, np.eye(2)[choice.astype(int)], who + 0 * item, none)


def simulate(count, strength, rate):
    """A model whose margins are calibrated log-odds, and one vote on each pair."""
    rng = np.random.default_rng(0)
    margin = strength * rng.normal(size=count)
    truth = (rng.random(count) < special.expit(margin)).astype(int)
    votes = table_of(np.arange(count), truth ^ (rng.random(count) < rate))
    return votes, Predictions(np.outer(margin, [0, 1])), truth


def swayed_panel(count=600):
    """Five judges repeat one opinion, which length sways. The sixth is right nine times in ten."""
    rng = np.random.default_rng(0)
    merit, longer = rng.normal(size=(2, count))
    truth, shared = merit > 0, merit + 2 * longer > 0
    votes = np.stack([*[shared] * 5, truth], 1) ^ (rng.random((count, 6)) < 0.1)
    item, who = np.divmod(np.arange(6 * count), 6)
    lengths = 100 * np.exp(np.outer(longer, [0, 1]))
    held_out = Predictions(0 * lengths, {"length": lengths})
    return table_of(item, votes.ravel(), who), held_out, truth.astype(int)


def removed(votes, held_out, checks=None):
    estimator = Estimator(votes, held_out)
    found = estimator.given(checks or Checks.among(votes))
    return found.p_wrong >= removal_bar(estimator, found)


def answered(votes, chances, truth, count, seed, before=None, aim="rate"):
    before = before or Checks.among(votes)
    items, picks = propose(count, votes.tally, chances, ~before.checked, aim, Stream(seed))
    answer, chance = before.answer.copy(), np.zeros(votes.items)
    answer[items], chance[items] = truth[items], picks * len(items)
    return Checks.of(answer, *before.rounds, Round(chance, ~before.checked, before.checked))


@pytest.mark.parametrize("rate", [0, 0.1, 0.3])
def test_the_models_own_mistakes_are_left_out_of_the_rate(rate):
    votes, predicted, _ = simulate(8000, 4, rate)
    found = estimate(votes, predicted)
    assert found.disagreement > rate + 0.04
    assert found.rate == pytest.approx(rate, abs=0.02)


def test_a_weak_model_removes_nothing_and_its_chances_add_up_to_its_rate():
    votes, predicted, _ = simulate(600, 0.7, 0.1)
    found = estimate(votes, predicted)
    assert found.basis == "upper bound" and not removed(votes, predicted).any()
    assert found.interval[0] < 0.1 < found.interval[1]
    assert found.p_wrong.mean() == pytest.approx(found.rate) and found.rate > 0.05


def test_checks_reveal_an_error_that_most_judges_share():
    votes, predicted, truth = swayed_panel()
    wrong = votes.choice != truth[votes.item]
    blind = estimate(votes, predicted)
    assert blind.rate < wrong.mean() - 0.1 and blind.interval[1] > wrong.mean()
    assert blind.annotators[:, 0].argmax() == 5  # the best judge seems the worst

    chances = Estimator(votes, predicted).predictions(blind.checks)
    checks = answered(votes, chances, truth, 100, seed=0)
    found, rest = estimate(votes, predicted, checks), ~checks.checked[votes.item]
    assert found.basis == "checks" and found.rate == pytest.approx(wrong.mean(), abs=0.04)
    assert found.annotators[:, 0].argmin() == 5
    before, after = (roc_auc_score(wrong[rest], x.p_wrong[rest]) for x in (blind, found))
    assert after > before + 0.1
    assert wrong[~removed(votes, predicted, checks)].mean() < wrong.mean() / 2


@pytest.mark.parametrize("rounds", [1, 2])
def test_the_rate_is_unbiased_and_covered_though_the_model_is_wrong(rounds):
    votes, predicted, truth = simulate(1000, 2, 0.2)
    truth[::7] = NO_SIDE
    rate = (votes.choice != truth)[truth != NO_SIDE].mean()
    credulous = special.softmax(predicted.logits + 4 * np.eye(2)[votes.choice], 1)
    estimates, held = [], []
    for seed in range(300):
        checks = None
        for round in range(rounds):
            checks = answered(votes, credulous, truth, 100 // rounds, 2 * seed + round, checks)
        found, (low, high) = checked_rate(votes.tally, credulous, checks)
        estimates.append(found), held.append(low <= rate <= high)
    assert np.mean(estimates) == pytest.approx(rate, abs=0.007)
    assert 0.92 < np.mean(held) < 0.995


def test_checking_everything_leaves_no_doubt():
    votes, predicted, truth = simulate(50, 2, 0.2)
    chances, rate = special.softmax(predicted.logits, 1), (votes.choice != truth).mean()
    checks = answered(votes, chances, truth, 80, seed=0)
    found, interval = checked_rate(votes.tally, chances, checks)
    assert len(checks) == 50 and [found, *interval] == pytest.approx([rate] * 3, abs=1e-3)


def test_a_checked_item_is_predicted_as_if_its_check_were_left_out():
    votes, predicted, truth = swayed_panel(200)
    estimator = Estimator(votes, predicted)

    def predictions(items):
        return estimator.predictions(
            Checks.of(np.where(np.isin(range(200), items), truth, UNCHECKED))
        )[:, 1]

    items = np.arange(60)
    refitted = [predictions(items[items != at])[at] for at in range(8)]
    assert predictions(items)[:8] == pytest.approx(refitted, abs=0.04)


def test_p_wrong_follows_bayes_rule():
    votes = table_of(np.zeros(3, int), np.array([1, 1, 0]))
    estimator = Estimator(votes, Predictions(np.zeros((1, 2))))
    posterior = estimator.posterior(np.zeros((1, 2)), estimator.model.log_likelihood(0.2))
    assert p_wrong(posterior, votes) == pytest.approx([0.2, 0.2, 0.8])


def test_an_id_never_changes_since_checks_are_stored_by_it():
    assert content_id(b"rice", b"soup") == 3477901687031992047 != content_id(b"ric", b"esoup")


def test_held_out_likelihood_weighs_the_predictors():
    votes, good, _ = simulate(4000, 2, 0)
    noise = np.outer(np.random.default_rng(1).normal(size=4000), [0, 1])
    weights = blend_weights([10 * good.logits, noise, -good.logits], votes.tally)
    assert weights[0] == pytest.approx(0.1, abs=0.01) and 0 <= weights[1] < 0.1 and not weights[2]


def test_votes_that_resist_a_taste_for_length_are_not_removed_without_checks():
    votes, predicted, _ = simulate(2000, 6, 0.15)
    assert removed(votes, predicted).sum() > 100
    by_length = replace(predicted, amounts={"length": 100 * np.exp(predicted.logits / 10)})
    assert not removed(votes, by_length).any()


def covered(change, count=100, draws=200):
    """How often the interval holds, and the mean error, when `change` is made to the checks."""
    votes, predicted, truth = simulate(1500, 2, 0.2)
    chances = special.softmax(predicted.logits + 2 * np.eye(2)[votes.choice], 1)
    rate, found = (votes.choice != truth).mean(), []
    for seed in range(draws):
        checks = answered(votes, chances, truth, count, seed)
        checks = change(checks, truth, votes, np.random.default_rng(seed))
        found.append(np.hstack(checked_rate(votes.tally, chances, checks)))
    best, low, high = np.transpose(found)
    return ((low <= rate) & (rate <= high)).mean(), best.mean() - rate


def test_the_error_of_two_reviewers_is_carried_into_the_interval():
    def erring(checks, truth, votes, rng, twice=1 / 3):
        said = truth[:, None] ^ (rng.random((len(truth), 2)) < 0.08)
        asked = np.stack([checks.checked, checks.checked & (rng.random(len(truth)) < twice)], 1)
        blind = np.where(asked, said, UNCHECKED)
        return replace(checks, answer=blind[:, 0], first_two=blind)

    held, error = covered(erring, 400)
    assert held > 0.92 and abs(error) < 0.008
    assert covered(lambda *given: erring(*given, twice=0), 400)[0] < 0.6


def test_the_users_own_later_corrections_leave_the_rate_unbiased():
    def corrected(checks, truth, votes, rng):
        answer, own = checks.answer.copy(), np.flatnonzero(votes.choice != truth)[:150]
        answer[own] = truth[own]
        return replace(checks, answer=answer)

    held, error = covered(corrected)
    assert held > 0.92 and abs(error) < 0.008


def test_items_that_no_round_could_reach_may_have_any_rate():
    def late(checks, truth, votes, rng):
        (own,), unseen = checks.rounds, (votes.choice != truth) & (np.arange(len(truth)) < 700)
        kept = Round(own.chance * ~unseen, ~unseen, own.known)
        return Checks.of(np.where(unseen, UNCHECKED, checks.answer), kept)

    assert covered(late, draws=60)[0] > 0.92


def test_proposals_for_rows_meet_more_wrong_votes_than_those_for_the_rate():
    votes, predicted, truth = simulate(2000, 1.5, 0.15)
    chances = special.softmax(predicted.logits + 3 * np.eye(2)[votes.choice], 1)
    rate, rows = (
        (votes.choice != truth)[answered(votes, chances, truth, 100, 0, aim=aim).checked].sum()
        for aim in ("rate", "rows")
    )
    assert rows > 1.8 * rate


@pytest.mark.parametrize("swayed", [False, True])
def test_a_bias_to_length_is_claimed_only_where_checks_show_one(swayed):
    """The longer side wins most votes either way: by its merit, or for its length."""
    rng = np.random.default_rng(0)
    longer, other = rng.random((2, 2000)) < 0.5
    favoured = np.where(rng.random(2000) < 0.5, longer, other)
    truth = (other if swayed else favoured).astype(int)
    votes = table_of(np.arange(2000), favoured ^ (rng.random(2000) < 0.05))
    held_out = Predictions(np.zeros((2000, 2)), {"length": 10 + np.eye(2)[longer.astype(int)]})
    checks = answered(votes, np.full((2000, 2), 0.5), truth, 100, seed=0)
    assert not estimate(votes, held_out).leanings["length"].found
    lean = estimate(votes, held_out, checks).leanings["length"]
    assert lean.share > 0.7 and lean.found == swayed
