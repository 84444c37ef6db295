import math

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from sklearn.metrics import roc_auc_score

from rlhf_lab.core.errors import LabError
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.integrations.trl import probe
from tests.trl_task import THEIRS, logged, preferences, trainer

KINDS = "dpo", "reward"
BIG = {"per_device_train_batch_size": 32, "per_device_eval_batch_size": 200}


@pytest.mark.parametrize(
    ("kind", "settings", "lora"),
    [
        ("dpo", {"gradient_accumulation_steps": 2}, False),
        ("dpo", {"loss_type": ["sigmoid", "sft"], "loss_weights": [0.5, 0.2]}, True),
        ("dpo", {"loss_type": ["ipo", "sft"], "loss_weights": [0.01, 0.2], "max_steps": 1}, False),
        ("dpo", {"precompute_ref_log_probs": True}, False),
        ("reward", {"center_rewards_coefficient": 0.1}, False),
    ],
)
def test_losses_equal_trls_with_denoising_off(kind, settings, lora, tmp_path):
    data = preferences(32, [0.3]).add_column("margin", [0.0, 0.5] * 16)

    def run(**more):
        more |= {"peft_config": LoraConfig(target_modules=["v_proj"])} if lora else {}
        made = trainer(kind, data, tmp_path, settings, **more)
        made.train()
        return logged(made) + logged(made, "grad_norm")

    theirs = run(classes=THEIRS)
    assert run(denoiser=None) == pytest.approx(theirs, abs=1e-5)
    assert run(denoiser="bradley_terry") == pytest.approx(theirs, abs=1e-5)  # through our loss
    if "ipo" not in settings.get("loss_type", ()):
        assert run(denoiser="cdpo") != pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["rime", "cdpo", "dr_dpo", "adt"])
def test_each_denoiser_doubts_the_wrong_rows_most(kind, name, tmp_path):
    data = preferences(320, [0.15])
    made = trainer(kind, data, tmp_path, {"per_device_train_batch_size": 16}, denoiser=name)
    made.train()
    assert made.p_wrong.min() >= 0 and made.p_wrong.max() <= 1
    assert roc_auc_score(data["wrong"][:], made.p_wrong) > 0.7


def test_a_margin_column_is_not_taken_for_the_models_belief(tmp_path):
    data = preferences(480, [0.1]).add_column("margin", [6.0] * 480)
    made = trainer("reward", data, tmp_path, BIG, denoiser="rime")
    made.train()
    assert accuracy(made, "reward") > 0.9


def test_a_subclass_of_adaptive_gets_held_out_margins_and_its_own_loss(tmp_path):
    class Doubled(Adaptive):
        def loss(self, logits, verdict):
            return 2 * super().loss(logits, verdict)

    data, step = preferences(200, [0.2]), {"max_steps": 1}
    usual, own = (trainer("dpo", data, tmp_path, step, denoiser=d) for d in ("adaptive", Doubled()))
    assert own.noise_rate == usual.noise_rate == pytest.approx(0.2, abs=0.08)
    assert own.train().training_loss == pytest.approx(2 * usual.train().training_loss)


def accuracy(made, kind):
    """On clean pairs that it has not seen."""
    return made.evaluate(preferences(200, seed=1))[
        "eval_rewards/accuracies" if kind == "dpo" else "eval_accuracy"
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_in_spite_of_flips_and_finds_them(kind, tmp_path):
    data = preferences(960, [0.3])
    made = trainer(kind, data, tmp_path, BIG)
    made.train()
    assert accuracy(made, kind) > 0.9
    assert made.noise_rate == pytest.approx(np.mean(data["wrong"]), abs=0.05)
    assert roc_auc_score(data["wrong"][:], made.p_wrong) > 0.9
    assert logged(made, "denoiser/noise_rate")[-1] == pytest.approx(made.noise_rate)
    assert np.loadtxt(tmp_path / "p_wrong.csv", delimiter=",", skiprows=1) == pytest.approx(
        np.c_[range(960), made.p_wrong], abs=1e-4
    )


def test_it_learns_from_an_adversary(tmp_path):
    made = trainer("reward", preferences(600, [0.1, 0.1, 0.95]), tmp_path, BIG)
    made.train()
    assert made.reviewer.votes.annotators == ["person 0", "person 1", "person 2"]
    assert made.denoiser.rates.tolist() == pytest.approx([0.1, 0.1, 0.95], abs=0.06)
    assert accuracy(made, "reward") > 0.95


def test_memorised_labels_do_not_pass_for_clean_ones(tmp_path):
    data = preferences(64, [0.5]).remove_columns("annotator")
    made = trainer("dpo", data, tmp_path, BIG | {"num_train_epochs": 8, "beta": 1.0})
    made.train()
    assert logged(made, "rewards/accuracies")[-1] > 0.65 and made.noise_rate is None


def test_rows_of_one_pair_pool_their_votes_whichever_way_round(tmp_path):
    rows = preferences(40).to_list()
    mirrored = [row | {"chosen": row["rejected"], "rejected": row["chosen"]} for row in rows[:5]]
    made = trainer("dpo", Dataset.from_list(mirrored + rows * 3), tmp_path)
    assert made.p_wrong[:5].min() > 0.9 and made.p_wrong[5:].max() < 0.1
    assert made.p_wrong[:5] + made.p_wrong[5:10] == pytest.approx(np.ones(5), abs=1e-5)


def test_checks_overrule_an_error_that_all_votes_share(tmp_path):
    votes = [row | {"checked": False} for row in preferences(300, [1.0]).to_list()]
    again = {"chosen": "rejected", "rejected": "chosen"}
    checks = [v | {a: v[b] for a, b in again.items()} | {"checked": True} for v in votes[:30]]
    made = trainer("reward", Dataset.from_list(checks + votes), tmp_path, BIG)
    made.train()
    assert not made.p_wrong[:30].any() and made.p_wrong[30:60].min() == 1
    assert made.noise_rate > 0.75 and accuracy(made, "reward") > 0.85


@pytest.mark.parametrize("denoiser", [None, "adaptive", "dr_dpo"])
def test_soft_labels_and_ties_that_are_checked_get_the_plain_loss(denoiser, tmp_path):
    columns = {"soft_label": [0.8, None, 1.0], "tie": ["no", None, "TRUE"], "checked": [1, 1, 1]}
    data = Dataset.from_dict(preferences(3).to_dict() | columns)
    reviewer = trainer("reward", data, tmp_path, denoiser=denoiser).reviewer
    right, wrong = math.log1p(math.exp(-1)), math.log1p(math.exp(1))
    expected = (0.8 * right + 0.2 * wrong + right + (right + wrong) / 2) / 3
    assert reviewer.loss(torch.arange(3), torch.ones(3)).item() == pytest.approx(expected)


@pytest.mark.parametrize("denoiser", ["adaptive", "rime"])
def test_p_wrong_keeps_the_users_rows_when_some_are_dropped_or_tied(denoiser, tmp_path):
    rows = [row | {"tie": at == 4} for at, row in enumerate(preferences(64).to_list())]
    rows[1]["prompt"] = "rice " * 30
    made = trainer("dpo", Dataset.from_list(rows), tmp_path, {"max_length": 12}, denoiser=denoiser)
    made.train()
    assert np.isnan(made.p_wrong).nonzero()[0].tolist() == [1, 4]
    assert (tmp_path / "p_wrong.csv").read_text().splitlines()[2] == "1,"


@pytest.mark.parametrize(("mode", "kept"), [("keep_start", [1, 2, 3]), ("keep_end", [0, 2, 3])])
def test_pairs_that_are_the_same_once_cut_are_left_out_and_counted(mode, kept, tmp_path, caplog):
    rows, same = preferences(4).to_list(), " rice" * 20
    for side in "chosen", "rejected":
        rows[0][side], rows[1][side] = same + rows[0][side], rows[1][side] + same
    settings = {"max_length": 12, "truncation_mode": mode}
    made = trainer("dpo", Dataset.from_list(rows), tmp_path, settings)
    made.train()
    assert made.train_dataset["rlhf_lab_row"][:] == kept and made.left_out == 1
    assert "1 of the 4 votes are left out" in caplog.text and len(made.p_wrong) == 4


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    data, settings = preferences(32, [0.1]), {"save_strategy": "steps", "save_steps": 2}
    trainer("reward", data, tmp_path, settings).train()
    saved = torch.load(path := tmp_path / "checkpoint-2/denoiser.pt")
    del saved["state"]["usual"], saved["state"]["kept"], saved["state"]["interval"]
    torch.save(saved | {"format version": 1}, path)
    assert trainer("reward", data, tmp_path, settings).train(str(path.parent)).global_step == 4


@pytest.mark.parametrize("denoiser", ["adaptive", "rime"])
def test_it_resumes_from_the_latest_whole_checkpoint(denoiser, tmp_path):
    data, settings = preferences(160, [0.1, 0.4]), {"save_strategy": "steps", "save_steps": 10}
    whole = trainer("reward", data, tmp_path, settings, denoiser=denoiser)
    whole.train()
    (tmp_path / "checkpoint-20/trainer_state.json").write_text('{\n  "best')  # killed there
    resumed = trainer("reward", data, tmp_path, settings, denoiser=denoiser)
    resumed.train(resume_from_checkpoint=True)
    assert logged(resumed) == logged(whole) and (resumed.p_wrong == whole.p_wrong).all()
    with pytest.raises(LabError, match="another training set"):
        trainer("reward", data.shuffle(0), tmp_path, denoiser=denoiser).train(True)
    with pytest.raises(LabError, match="another denoiser"):
        trainer("reward", data, tmp_path, denoiser="mae").train(True)


def test_an_encoder_reads_the_responses_too(tiny, tmp_path):
    data = preferences(300, [0.3])
    alone, both = (trainer("dpo", data, tmp_path, encoder=e) for e in (None, str(tiny / "encoder")))
    assert np.abs(alone.p_wrong - both.p_wrong).max() > 0.01
    assert roc_auc_score(data["wrong"][:], both.p_wrong) > 0.85


def test_the_probes_margins_are_those_of_fits_without_each_row(monkeypatch):
    monkeypatch.setattr(probe, "PENALTIES", [0.5])
    x, y = torch.randn(12, 6, generator=torch.Generator().manual_seed(0)).split([5, 1], 1)
    penalty = 0.5 * x.square().sum() / 5 * torch.eye(5)
    for row, margin in enumerate(probe.Probe(x).held_out(y[:, 0])):
        rest = torch.arange(12) != row
        weights = torch.linalg.solve(x[rest].T @ x[rest] + penalty, x[rest].T @ y[rest])
        assert margin.item() == pytest.approx((x[row] @ weights).item(), abs=1e-5)


@pytest.mark.parametrize(
    ("columns", "settings", "more", "message"),
    [
        ({}, {}, {"denoiser": "adaptiv"}, "or one of adaptive, adt, bradley_terry, cdpo"),
        ({}, {}, {"denoiser": "rime", "encoder": "gpt2"}, "encoder has no effect"),
        ({}, {"max_length": 1}, {}, "too long"),
        ({"soft_label": [0.5, 70.0]}, {}, {}, "Row 1 has soft_label=70.0"),
        ({"annotator": [["a", "b"], ["c"]]}, {}, {}, "a row of its own"),
        ({"checked": ["a", "b"]}, {}, {}, "Row 0 has checked='a'"),
    ],
)
def test_refusals(columns, settings, more, message, tmp_path):
    data = Dataset.from_dict(preferences(2).to_dict() | columns)
    with pytest.raises(LabError, match=message):
        trainer("dpo", data, tmp_path, settings, **more)


def test_a_streamed_data_set_needs_denoising_off(tmp_path):
    data = preferences(8).to_iterable_dataset()
    with pytest.raises(LabError, match="streaming"):
        trainer("dpo", data, tmp_path, {"max_steps": 1})
    made = trainer("dpo", data, tmp_path, {"max_steps": 1, "loss_type": "hinge"}, denoiser=None)
    assert made.train().training_loss == pytest.approx(1) and made.p_wrong is None
