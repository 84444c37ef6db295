import pytest
import torch

from rlhf_lab.labels.samplers import choose, k_center
from tests.helpers import pairs_of

# A candidate's observation, and what two members give as the chance that its first segment wins.
OPINIONS = {1: (0.05, 0.95), 2: (0.5, 0.5), 10: (0.1, 0.8), 20: (0.6, 0.6), 30: (0.99, 0.99)}
OPINIONS |= {-50: (0.01, 0.01)}


class Opinionated:
    def log_probs(self, pairs):
        first = torch.tensor([OPINIONS[int(x)] for x in pairs.obs[:, 0, 0, 0]]).T
        return torch.stack([first, 1 - first], -1).log()[:, :, None]


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        ("disagreement", 1),
        ("entropy", 2),  # the entropy of the mean would be as high for 1
        ("kcenter", -50),
        ("kcenter_entropy", 20),
    ],
)
def test_what_each_sampler_picks(sampler, expected):
    candidates, labelled = pairs_of([[[x], [x]] for x in OPINIONS]), pairs_of([[[0], [0]]])
    assert choose(sampler, 1, candidates, labelled, Opinionated()).obs.unique().item() == expected


def test_kcenter_disagreement_spreads_out_within_the_disputed_half():
    candidates, labelled = pairs_of([[[x], [x]] for x in (1, 10, 30, -50)]), pairs_of([[[0], [0]]])
    picked = choose("kcenter_disagreement", 1, candidates, labelled, Opinionated())
    assert picked.obs.unique().item() == 10


def test_k_center_counts_its_own_picks_and_never_repeats_one():
    points = torch.tensor([[10.0], [9], [4], [0], [0]])
    assert k_center(points, torch.zeros(1, 1), 5).tolist() == [0, 2, 1, 3, 4]
