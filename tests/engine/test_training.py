from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.config.compose import compose_request
from rlhf_lab.engine.evaluation import auroc, sample_rewards
from rlhf_lab.engine.launch import launch
from rlhf_lab.nets.optimiser import Optimiser
from tests.helpers import finish, make_loop, quick, read_result, read_rows, toy, train

KEYS = """format status error reward_model algo env noise_model seed device steps seconds score
score_name initial_score labels noise_rate_true noise_rate_estimated noise_auroc reward_correlation
weights_sha256"""


def test_a_finished_run_leaves_a_whole_folder(tmp_path, capsys):
    returned = train(tmp_path, *toy(), drawn=True)
    result, rows = read_result(tmp_path), read_rows(tmp_path)
    assert result == returned
    assert [key for key in KEYS.split() if result[key] is None] == ["error"]
    ran = "status", "reward_model", "algo", "env", "noise_model", "steps", "labels"
    assert [result[key] for key in ran] == ["finished", "rime", "awr", "gym", "flip", 280, 30]
    assert [row["step"] for row in rows] == list(range(0, 281, 28))
    assert (rows[0]["eval/score"], rows[-1]["eval/score"]) == (
        returned.initial_score,
        returned.score,
    )
    assert Image.open(tmp_path / "curves.png").size == (960, 768)  # two rows of two panels

    with np.load(tmp_path / "labels.npz") as labels:
        a, b = (
            -(((labels[f"act_{side}"] - 12) / 2 - labels[f"obs_{side}"]) ** 2).sum((1, 2))
            for side in "ab"
        )
        assert (labels["label"] != (b > a)).mean() == pytest.approx(result["noise_rate_true"])
    for file in (tmp_path / "checkpoint").iterdir():
        assert torch.load(file, weights_only=True)
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("left", "Score", "were wrong", str(tmp_path)))


def test_a_reward_without_labels_ignores_noise_settings_and_says_so(tmp_path, capsys):
    result = train(tmp_path, *toy(), "reward_model=constant", "noise_model.rate=0.4")
    assert "uses no labels, so it ignores" in capsys.readouterr().out
    assert result.noise_model is result.labels is result.reward_correlation is None


@pytest.mark.parametrize(
    ("task", "idle", "active"),
    [
        ("Aim", "algo.ent_coef=1", "algo.policy.std=0.5"),
        ("Pick", "algo.policy.std=0.5", "algo.ent_coef=1"),
        ("Aim", "reward_model.warm_start_updates=9", "labels.wait_steps=9"),
    ],
)
def test_a_setting_with_no_effect_is_named(task, idle, active, tmp_path, capsys):
    train(tmp_path, *toy(task), "steps=28", idle, active)
    warnings = [line for line in capsys.readouterr().out.splitlines() if "no effect" in line]
    assert [line.split()[1] for line in warnings] == [idle.split("=")[0]]


def test_a_signal_during_a_runs_last_moments_still_stops_its_sweep(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "SIGTERM")
    request = compose_request([*quick(*toy("Faulty"), "steps=180"), f"hydra.run.dir={tmp_path}"])
    with pytest.raises(KeyboardInterrupt):
        launch(replace(request, sweep="mine"))
    assert read_result(tmp_path)["status"] == "finished"


@pytest.mark.parametrize(
    ("task", "endings", "warnings"),
    [("Survive", False, 1), ("Survive", True, 0), ("Pick", False, 0)],
)
def test_it_warns_once_where_episode_length_can_teach(task, endings, warnings, tmp_path, capsys):
    train(tmp_path, *toy(task), f"++reward_model.net.endings={endings}")
    assert capsys.readouterr().out.count("length alone") == warnings


def test_the_seed_decides_the_weights_and_evaluation_does_not(tmp_path):
    variants = ["seed=0"], ["seed=0", "eval.times=5", "eval.greedy=false"], ["seed=1"]
    digests = [train(tmp_path / str(n), *toy(), *v).weights_sha256 for n, v in enumerate(variants)]
    assert digests[0] == digests[1] != digests[2]


def test_the_digest_covers_policy_critic_and_reward():
    loop = make_loop(quick(*toy()))
    digests = {loop.weights_sha256()}
    for network in loop.algo.policy, loop.algo.critic, loop.reward_model.net:
        next(network.parameters()).data += 1
        digests.add(loop.weights_sha256())
    assert len(digests) == 4


def test_runs_started_together_get_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (rlhf_lab.train(quick("steps=28", "eval.episodes=1")) for _ in range(2))
    assert first.folder != second.folder
    assert first.folder.is_relative_to(tmp_path / "outputs")


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "ZeroDivisionError: the toy broke"), ("obs", "observation"), ("reward", "reward")],
)
def test_a_faulty_environment_fails_the_run_and_keeps_the_labels(
    fault, message, tmp_path, monkeypatch
):
    monkeypatch.setenv("TOY_FAULT", fault)
    with pytest.raises(LabError, match=f"Faulty-v0 .*{message}"):
        train(tmp_path, *toy("Faulty"))
    result = read_result(tmp_path)
    assert (result["status"], result["score"]) == ("failed", None)
    assert message in result["error"]
    assert len(np.load(tmp_path / "labels.npz")["label"]) == 30
    assert "Traceback" in (tmp_path / "train.log").read_text()


def test_a_diverging_loss_fails_the_run(tmp_path, monkeypatch):
    minimise = Optimiser.minimise
    monkeypatch.setattr(
        Optimiser, "minimise", lambda self, loss, *_: minimise(self, loss * torch.nan)
    )
    with pytest.raises(LabError, match="diverged"):
        train(tmp_path, *toy())
    assert read_result(tmp_path)["status"] == "failed"


def test_a_reward_that_diverges_is_named_and_its_labels_are_kept(tmp_path):
    with pytest.raises(LabError, match=r"diverged.*reward_model\.trainer\.lr"):
        train(
            tmp_path, *toy(), "reward_model.trainer.lr=1e30", "reward_model.trainer.weight_decay=0"
        )
    result = read_result(tmp_path)
    assert result["status"] == "failed"
    assert len(np.load(tmp_path / "labels.npz")["label"]) == result["labels"] > 0


def test_auroc_counts_equal_scores_as_half():
    positive = torch.tensor([False, False, True, True])
    assert auroc(torch.tensor([1.0, 2, 2, 3]), positive) == 0.875


def test_the_reward_is_judged_on_steps_outside_every_labelled_segment():
    loop = make_loop(quick(*toy()))
    finish(loop)
    labelled = loop.ground_truth.segment_rewards(loop.reward_model.labels().items).unique().tolist()
    true = sample_rewards(loop.reward_model, loop.replay, loop.ground_truth).true
    assert len(true) == 280 - len(labelled)
    assert not {*true} & {*labelled}


def test_a_history_too_short_for_a_segment_is_mentioned_once(tmp_path):
    train(tmp_path, *toy(), "labels.history=4")
    assert (tmp_path / "train.log").read_text().count("holds no two segments") == 1


def test_suspects_come_from_all_labels_however_few_are_measured(tmp_path):
    train(tmp_path, *toy(), "eval.labels=5")
    assert len((tmp_path / "suspects.csv").read_text().splitlines()) == 1 + 30
