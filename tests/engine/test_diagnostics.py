import numpy as np
import pytest
import torch

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.engine.diagnostics import coin_tosses, exploited, no_gain
from rlhf_lab.engine.evaluation import RewardSample, input_importance, reward_quality
from rlhf_lab.votes.assessment import Assessment
from tests.engine.test_resume import ALWAYS, assert_same_run, resume
from tests.helpers import labels_of, read_result, read_rows, replay_of, toy, train

LONGER = "steps=2400", "algo.num_envs=8", "algo.n_steps=30", "labels.budget=500", "eval.episodes=20"
LEARNS = *toy(), *LONGER, "labels.rounds=5", "algo.policy_updates=25", "algo.critic_updates=10"


def test_a_healthy_run_has_no_warnings_and_names_its_task(tmp_path):
    train(tmp_path, *LEARNS)
    result = read_result(tmp_path)
    assert (result["warnings"], result["env_id"], result["ties"]) == ([], "tests.toys:Aim-v0", 0)
    assert (result["failed_part"], result["confirm"]) == (None, None)


def test_a_model_that_memorises_coin_tosses_is_found_out(tmp_path, capsys):
    memorising = "reward_model=pebble", "reward_model.explore=false"
    result = train(tmp_path, *LEARNS, *memorising, "noise_model.rate=0.5")
    assert result.noise_rate_estimated < 0.45 and "coin tosses" in result.warnings[0]
    assert f"Warning: {result.warnings[0]}" in capsys.readouterr().out


def test_ties_and_a_policy_that_has_not_improved_are_reported(tmp_path):
    result = train(tmp_path, "env=gym", "env.id=MountainCar-v0", "noise_model=none")
    assert result.ties == result.labels == 30
    assert "30 of 30 labels are ties" in result.warnings[0]
    assert "no clear gain" in result.warnings[1]
    assert result.failed_part == "queries" and result.confirm.endswith("explore=true")


def test_noise_that_only_vetted_labels_meet_is_reported(tmp_path):
    assert "had no effect" in train(tmp_path, *toy(), "reward_model=confusion").warnings[0]


@pytest.mark.parametrize(("doubted", "warned"), [(0.4, False), (0.47, True)])
def test_without_new_labels_to_test_on_the_models_doubt_decides(doubted, warned):
    final = Assessment(torch.zeros(0), doubted)
    assert any(coin_tosses(labels_of([0] * 200), [], final)) == warned


@pytest.mark.parametrize(("score", "warned"), [(0.9, True), (1.1, False)])
def test_a_gain_must_exceed_two_standard_errors(score, warned):
    first, final = ({"eval/score": s, "eval/score_std": d} for s, d in [(0, 3), (score, 4)])
    assert any(no_gain(first, final, 100)) == warned


def test_a_learned_reward_that_rises_as_the_true_one_falls_is_reported():
    ids = np.random.default_rng(0).permutation(1000)
    rising, peaking = ids / 1000, -abs(ids / 1000 - 0.5)
    assert any(exploited(RewardSample(rising, peaking, ids)))
    assert not any(exploited(RewardSample(rising, rising, ids)))
    assert not any(exploited(RewardSample(peaking, peaking, ids)))


def test_ranks_see_through_a_few_large_rewards():
    quality = reward_quality(np.arange(50.0), np.exp(np.arange(50.0)))
    assert quality["reward/rank_correlation"] == pytest.approx(1)
    assert quality["reward/correlation"] < 0.5


def test_an_input_that_the_reward_ignores_has_no_importance():
    found = input_importance(lambda obs, action: torch.sin(obs[:, 0]), replay_of(["." * 900]))
    assert found.tolist() == [pytest.approx(1, abs=0.1), 0]


def test_a_finished_run_goes_on_with_more_labels_in_rounds(tmp_path):
    train(tmp_path, *toy())
    with pytest.raises(LabError, match="need more steps"):
        resume(tmp_path, "labels.budget=90")
    with pytest.raises(LabError, match="can only grow from its 30"):
        resume(tmp_path, "labels.budget=20", "steps=560")
    assert resume(tmp_path, "labels.budget=90", "steps=560").labels == 90
    counts = [row["labels/count"] for row in read_rows(tmp_path) if "labels/count" in row]
    assert counts == [10, 20, 30, 60, 90]


def test_resuming_repairs_a_finished_run_whose_last_checkpoint_is_cut_short(tmp_path):
    for name in "whole", "cut":
        train(tmp_path / name, *toy(), ALWAYS)
    last = max((tmp_path / "cut/checkpoint").glob("state-*.pt"))
    last.write_bytes(last.read_bytes()[:999])
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "whole", tmp_path / "cut")
    acts = [rlhf_lab.load_policy(tmp_path / name).act([0.5]) for name in ("whole", "cut")]
    assert acts[0] == acts[1]
