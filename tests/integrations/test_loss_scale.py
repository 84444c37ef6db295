import math
from types import SimpleNamespace

import pytest
import torch

from rlhf_lab.denoisers.base import Denoiser, Verdict
from rlhf_lab.integrations.trl.reviewer import Reviewer
from tests.helpers import labels_of


class KeepsTheFirst(Denoiser):
    def review(self, logp, labels):
        return Verdict(labels.target, (labels.id == 0).float()[:, None])


def test_dropped_labels_do_not_dilute_the_loss():
    rows = SimpleNamespace(labels=labels_of([0] * 4), row=torch.arange(4))
    loss = Reviewer(KeepsTheFirst(), rows).loss(rows.row, torch.zeros(4))
    assert float(loss) == pytest.approx(math.log(2))
