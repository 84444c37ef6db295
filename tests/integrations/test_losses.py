"""Any of TRL's pairwise losses, weighted both ways by the denoiser."""

import pytest
import torch
from datasets import Dataset
from trl import DPOTrainer

from rlhf_lab.core.errors import LabError
from tests.trl_task import preferences, trainer

LOSSES = [
    "hinge", "ipo", "exo_pair", "nca_pair", "robust", "bco_pair", "sppo_hard", "apo_zero",
    "apo_down", "discopop", "sigmoid_norm", "udpo",
]  # fmt: skip


@pytest.mark.parametrize(
    "settings",
    [
        {
            "loss_type": LOSSES,
            "loss_weights": [1 / n for n in range(1, 13)],
            "label_smoothing": 0.1,
        },
        {"ld_alpha": 0.5, "f_divergence_type": "js_divergence"},
        {"use_weighting": True},
    ],
)
def test_a_soft_label_mixes_trls_own_losses_for_the_two_orders(settings, tmp_path):
    shares, rows = [1.0, 0.7, 0.0], preferences(3).to_list()
    rows[1]["chosen"] += " rice"
    data = Dataset.from_list(rows).add_column("soft_label", shares)
    made = trainer("dpo", data, tmp_path, settings | {"beta": 1.0}, denoiser=None)
    made.model.train().lm_head.weight.data.mul_(3)  # away from the reference

    def theirs(row, better, worse):
        pair = {"prompt_ids": row["prompt_ids"], "chosen_ids": row[better]}
        batch = made.data_collator([pair | {"rejected_ids": row[worse]}])
        return DPOTrainer.compute_loss(made, made.model, batch)

    rows, sides = list(made.train_dataset), ("chosen_ids", "rejected_ids")
    expected = sum(
        (share * theirs(row, *sides) + (1 - share) * theirs(row, *sides[::-1])) / 3
        for row, share in zip(rows, shares, strict=True)
    )
    made._metrics["train"].clear()
    loss = made.compute_loss(made.model, made.data_collator(rows))
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    ours, wanted = (torch.autograd.grad(x, made.model.lm_head.weight)[0] for x in (loss, expected))
    assert wanted.norm() > 0 and (ours - wanted).norm() < 1e-4 * wanted.norm()
    assert len(made._metrics["train"]["rewards/margins"]) == 1  # logged once, for the batch


def test_ipo_learns_in_spite_of_an_adversary(tmp_path):
    settings = {"loss_type": "ipo", "beta": 0.5, "per_device_train_batch_size": 16}
    made = trainer("dpo", preferences(240, [0.1, 0.1, 1.0]), tmp_path, settings)
    made.train()
    own = made.evaluate(preferences(64, seed=1))["eval_rewards/accuracies"]
    assert own > 0.9 and made.denoiser.rates[2] > 0.9


@pytest.mark.parametrize(
    ("settings", "denoiser", "message"),
    [
        ({"loss_type": "aot"}, "adaptive", "does not score each pair by itself"),
        ({"loss_type": "sft"}, "adaptive", "does not score each pair by itself"),
        ({"loss_type": "ipo"}, "mae", "MAE is a loss of its own"),
        ({"label_smoothing": 0.1}, "adaptive", "label_smoothing=0.1 has no effect"),
    ],
)
def test_refusals(settings, denoiser, message, tmp_path):
    with pytest.raises(LabError, match=message):
        trainer("dpo", preferences(2), tmp_path, settings, denoiser=denoiser)
