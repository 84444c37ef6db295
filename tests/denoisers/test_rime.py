import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from rlhf_lab.denoisers.rime import Rime
from tests.helpers import labels_of

VECTORS = json.loads(Path(__file__).with_name("rime_vectors.json").read_text())


def review(rime, p_first, second, dtype=torch.float64):
    """Returns the indices that are trusted, and those that are flipped."""
    p_first, labels = torch.tensor(p_first, dtype=torch.float64), labels_of(second, dtype=dtype)
    before = labels.target.clone()
    verdict = rime.review(torch.stack([p_first, 1 - p_first], -1).log()[:, None].to(dtype), labels)
    assert torch.equal(labels.target, before), "stored labels must never change"
    used, changed = verdict.weight[:, 0] > 0, (verdict.target != before).any(-1)[:, 0]
    return (used & ~changed).nonzero()[:, 0].tolist(), (used & changed).nonzero()[:, 0].tolist()


def settled(**settings):
    """A threshold of 0.5 + 0.1."""
    rime = Rime(threshold_beta_init=1.0, **settings)
    rime.max_loss, rime.variance, rime.count = 1.0, 0.1, 100
    return rime


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("variant", ["kl", "prob"])
@pytest.mark.parametrize("sequence", ["variants", "late_schedule"])
def test_it_matches_the_reference_numbers(sequence, variant, dtype):
    steps, rime = VECTORS[sequence][variant], Rime(threshold_variance=variant)
    rime.epochs = steps[0]["update_step"]
    for step in steps:
        chosen = review(rime, step["p_first"], step["labels"], getattr(torch, dtype))
        assert chosen == (step["trusted"], step["flipped"])
        ours = {"max": rime.max_loss, "var": rime.variance, "mean": rime.mean, "count": rime.count}
        expected = step["running_after"] | {"threshold": step["threshold"]}
        tolerance = VECTORS["tolerance"][f"{dtype}_abs"]
        assert ours | {"threshold": rime.threshold} == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("trust_sample", "label_flipping", "expected"),
    [
        (True, True, ([0], [2])),
        (True, False, ([0], [])),
        (False, True, ([0, 1], [2])),
        (False, False, ([0, 1, 2], [])),
    ],
)
def test_the_ablations(trust_sample, label_flipping, expected):
    rime = settled(trust_sample=trust_sample, label_flipping=label_flipping)
    assert review(rime, [0.9, 0.1, 1e-5], [0, 0, 0]) == expected


def test_a_tie_is_never_flipped():
    assert review(Rime(), [1e-8, 1e-8], [0.5, 0]) == ([0], [1])


def test_a_flipped_label_is_in_the_statistics_while_it_is_under_the_threshold():
    rime, given = Rime(), ([math.exp(-1), math.exp(-9)], [0, 0])  # losses of 1 and 9
    assert review(rime, *given) == ([0], [1])
    assert rime.threshold == pytest.approx(-math.log(1e-8) + 3)
    assert (rime.count, rime.max_loss, rime.mean, rime.variance) == pytest.approx((2, 0.9, 0.5, 16))

    assert review(rime, *given) == ([0], [1])  # now it is over the threshold
    assert rime.threshold == pytest.approx(-math.log(0.9) + 0.5 * 0.9 + 3)
    variance = (2 * 16 + 0.5**2 * 2 / 3) / 3
    assert (rime.count, rime.max_loss, rime.variance) == pytest.approx((3, 0.91, variance))


def test_with_nothing_trusted_it_trains_on_everything_and_keeps_its_statistics():
    rime = settled()
    assert review(rime, [0.1, 1e-5], [0, 0]) == ([0], [1])
    assert (rime.count, rime.max_loss, rime.variance) == (100, 1.0, 0.1)


def test_one_pair_gives_the_prob_variant_no_allowance():
    rime = settled(threshold_variance="prob")
    assert review(rime, [0.9], [0]) == ([0], [])
    assert rime.threshold == pytest.approx(0.5)


def test_among_more_choices_it_flips_to_a_near_certain_one():
    probs = torch.tensor([[[1e-5, 1e-5, 1 - 2e-5]], [[1e-5, 0.5, 0.5]], [[0.9, 0.05, 0.05]]])
    plain = labels_of([0, 0, 0])
    labels = replace(plain, target=torch.eye(3)[[0, 0, 0]][:, None])
    verdict = settled().review(probs.log(), labels)
    assert verdict.target.argmax(-1)[:, 0].tolist() == [2, 0, 0]
    assert verdict.weight[:, 0].tolist() == [1, 0, 1]
