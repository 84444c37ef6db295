"""What `adaptive` trains on where each pair has one vote."""

import numpy as np
import pytest
import torch
from datasets import Dataset

from rlhf_lab.core.errors import LabError
from rlhf_lab.text import judge
from rlhf_lab.votes.leanings import restraint
from tests.tiny import FILLERS, PRAISE
from tests.trl_task import preferences, trainer


def targets(made):
    """The chance that each row's `chosen` is trained on as the better."""
    return made.reviewer.targets(torch.arange(made.rows))[:, 0, 0].numpy()


def texts(count, lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [[" " + " ".join(rng.choice(FILLERS, n)) for n in lengths] for _ in range(count)]


def test_corrections_one_way_are_scaled_down_to_those_the_other_way():
    longer, wrong = np.array([[1, 1, 1, -1, 0]]), np.array([0.1, 0.1, 0, 0.8, 0.9])
    kept = restraint(np.ones(5), wrong, longer, np.zeros(5, bool))
    assert kept == pytest.approx([1, 1, 1, 0.25, 1])


def test_a_leaning_may_be_undone_but_not_reversed():
    longer, unchecked = np.array([[1, 1, 1, -1]]), np.zeros(4, bool)
    assert restraint(np.ones(4), np.array([0.3, 0.3, 0.3, 0]), longer, unchecked).min() == 1
    kept = restraint(np.ones(4), np.array([1.0, 1, 0, 0]), longer, unchecked)
    assert kept == pytest.approx([0.5, 0.5, 0.5, 1])


@pytest.mark.parametrize(("merit", "least", "most"), [(None, 0, 0.005), (1, 0.1, 1), (0, -1, -0.4)])
def test_only_checks_let_the_targets_lean_further_to_length(merit, least, most, tmp_path):
    longer = np.arange(400) % 4 > 0
    sides = [
        pair[:: 1 if won else -1] for pair, won in zip(texts(400, [9, 3]), longer, strict=True)
    ]
    rows = [{"prompt": "rice", "chosen": a, "rejected": b} for a, b in sides]
    checks = merit is not None and {r: "ab"[int(longer[r] != merit)] for r in range(60)}
    made = trainer("reward", Dataset.from_list(rows), tmp_path, checked=checks or None)
    share = np.where(longer, targets(made), 1 - targets(made)).mean()
    assert least - 1e-6 <= share - 0.75 <= most


def test_the_targets_lean_no_further_to_the_side_that_is_shown_first(tmp_path):
    """The first response is always in one style, which the probe learns."""
    first = np.arange(400) % 4 > 0
    rows = [
        {"prompt": "rice", "response_a": f"{a} {PRAISE[0]}", "response_b": b, "winner": "ba"[won]}
        for (a, b), won in zip(texts(400, [4, 5]), first.tolist(), strict=True)
    ]
    made = trainer("reward", Dataset.from_list(rows), tmp_path)
    assert made.p_wrong[~first].mean() > 0.4
    assert np.where(first, targets(made), 1 - targets(made)).mean() == pytest.approx(0.75, abs=1e-3)


def test_labels_that_nothing_speaks_against_are_believed(tmp_path):
    data = preferences(400, [0.2])
    made = trainer("dpo", data, tmp_path)
    usual = made.p_wrong < made.noise_rate - 0.001
    assert (targets(made)[usual] == 1).all() and usual.mean() > 0.6
    assert targets(made)[data["wrong"][:]].mean() < 0.5
    assert (targets(trainer("dpo", preferences(400, [0.5]), tmp_path)) == 1).all()


@pytest.fixture(scope="module")
def unlearnable():
    """`a` is better, for no reason that its text shows. A third of the votes say otherwise."""
    wrong = np.random.default_rng(1).random(300) < 1 / 3
    return texts(300, [9, 9]), wrong


@pytest.mark.parametrize("way", ["columns", "arrays", "a and b", "judge"])
def test_a_second_opinion_finds_what_no_probe_can(way, unlearnable, tmp_path, monkeypatch):
    pairs, wrong = unlearnable
    better, rows = {a for a, _ in pairs}, []
    for row, (pair, flip) in enumerate(zip(pairs, wrong, strict=True)):
        a, b = pair[:: -1 if (row % 2 if way == "a and b" else flip) else 1]
        sides = {"chosen": a, "rejected": b}
        if way == "a and b":
            sides = {"response_a": a, "response_b": b, "winner": "ab"[row % 2 ^ int(flip)]}
        scores = {"x": (a in better) * (1 + row % 5), "y": (b in better) * (1 + row % 5)}
        rows.append({"prompt": "rice"} | sides | scores)
    data = Dataset.from_list(rows)
    monkeypatch.setattr(judge, "opinions", lambda *_: np.subtract(data["y"][:], data["x"][:]))
    given = {"arrays": {"scores": (data["x"][:], data["y"][:])}, "judge": {"judge": "any"}}
    made = trainer("dpo", data, tmp_path, **given.get(way, {"scores": ("x", "y")}))
    assert made.p_wrong[wrong].mean() > made.p_wrong[~wrong].mean() + 0.3
    assert made.noise_rate_interval[0] < wrong.mean() < made.noise_rate_interval[1]


@pytest.mark.parametrize("good", [True, False])
def test_checks_set_how_much_an_opinion_counts(good, unlearnable, tmp_path):
    """One opinion knows the truth. The other echoes the votes, which makes them look right."""
    pairs, wrong = unlearnable
    sides = [pair[:: -1 if flip else 1] for pair, flip in zip(pairs, wrong, strict=True)]
    data = Dataset.from_list([{"prompt": "rice", "chosen": a, "rejected": b} for a, b in sides])
    scores = 1.0 - 2 * wrong * good, np.zeros(300)
    checks = {row: "ab"[int(wrong[row])] for row in range(80)}
    own = targets(trainer("reward", data, tmp_path, scores=scores, checked=checks))[80:]
    if good:
        assert ((own < 0.5) == wrong[80:]).mean() > 0.97
    else:
        assert own.mean() == pytest.approx(1 - wrong.mean(), abs=0.12)


def test_a_check_goes_by_the_sides_of_the_users_own_row(tmp_path):
    rows = [{"prompt": "rice", "response_a": a, "response_b": b} for a, b in texts(4, [9, 9])]
    data = Dataset.from_list(rows).add_column("winner", ["a", "b", "a", "b"])
    made = trainer("reward", data, tmp_path, checked=dict(enumerate("abba")))
    assert made.p_wrong.tolist() == [0, 0, 1, 1] and "50.0%" in made.noise_summary


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"scores": ("x", "y")}, "x"),
        ({"scores": ([1], [2])}, "1 pairs of scores, for 4 rows"),
        ({"judge": "any", "denoiser": "rime"}, "judge has no effect"),
        ({"judge_url": "http://localhost:1"}, "judge_url needs judge"),
    ],
)
def test_refusals(more, message, tmp_path):
    with pytest.raises(LabError, match=message):
        trainer("dpo", preferences(4), tmp_path, **more)
