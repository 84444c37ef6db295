import json

import pytest
import torch

import rlhf_lab
from rlhf_lab.commands.evaluate import rescore
from tests.helpers import finish, make_loop, quick, read_rows, train

LEARN = "reward_model.trainer.lr=3e-2", "steps=8"


def test_the_matrix_undoes_a_systematic_error_that_plain_training_copies(tiny):
    def score_after_noise(method):
        loop = make_loop(quick(*tiny.task("topics"), f"reward_model={method}", *LEARN))
        labels = loop.reward_model.feedback
        labels.train_sets = lambda fresh: [labels.store.all()]  # no clean pass comes last
        finish(loop)
        return loop.evaluate(None)["eval/score"]

    assert score_after_noise("confusion") > 0.9 > 0.8 > score_after_noise("bradley_terry")


def test_epochs_alternate_a_fresh_noisy_subsample_with_the_clean_set(tiny):
    loop = make_loop(quick(*tiny.task("topics"), "steps=3"))
    trainer, train_sets = loop.reward_model.trainer, []
    fit = trainer.fit
    trainer.fit = lambda labels: train_sets.append(labels) or fit(labels)
    finish(loop)
    assert [int(train_set.vetted.sum()) for train_set in train_sets] == [30, 0, 30, 0, 30]
    assert {len(train_set) for train_set in train_sets} == {30}
    assert not torch.equal(train_sets[1].items.obs, train_sets[3].items.obs)


@pytest.mark.parametrize(("estimate", "counted"), [("subset", 30), ("full", 200)])
def test_only_the_oracle_counts_beyond_the_clean_subset(tiny, estimate, counted):
    settings = "reward_model=confusion", f"reward_model.denoiser.estimate={estimate}"
    denoiser = make_loop(quick(*tiny.task("topics"), *settings)).reward_model.trainer.denoiser
    assert denoiser.annotator.confusions(denoiser.full).sum() == counted


@pytest.mark.parametrize("env", ["topics", "ner"])
def test_rime_finds_planted_errors(tiny, tmp_path, env):
    result = train(tmp_path, *tiny.task(env), *LEARN, "noise_model=flip", "labels.subsample=100")
    assert result.noise_rate_true == pytest.approx(0.2, abs=0.06)
    assert result.score > 0.9 > 0.6 > result.initial_score
    assert result.noise_auroc > 0.95
    assert read_rows(tmp_path)[-1]["denoiser/dropped"] > 10


@pytest.mark.parametrize("env", ["topics", "ner"])
def test_adaptive_estimates_the_rate_of_planted_errors(tiny, tmp_path, env):
    noise = "noise_model=flip", "noise_model.rate=0.3", "labels.subsample=all"
    result = train(tmp_path, *tiny.task(env), *LEARN, "reward_model=adaptive", *noise)
    assert result.noise_rate_estimated == pytest.approx(result.noise_rate_true, abs=0.05)
    assert result.score > 0.9


def test_a_planted_matrix_is_recovered(tiny):
    planted = [[1, 0, 0], [0.5, 0.5, 0], [0, 1, 0]]
    settings = "noise_model=matrix", f"noise_model.matrix={planted}", "reward_model=confusion"
    loop = make_loop(quick(*tiny.task("topics"), *settings, "env.clean=180", "steps=1"))
    finish(loop)
    torch.testing.assert_close(
        loop.reward_model.trainer.denoiser.matrix, torch.tensor(planted), atol=0.15, rtol=0
    )


def test_the_epoch_best_on_dev_is_the_one_tested_and_loaded(tiny, tmp_path):
    """With every noisy label wrong, and many of them, only the first epoch is any good."""
    noise = "noise_model=matrix", "noise_model.rate=1.0", "reward_model=bradley_terry"
    settings = (
        "reward_model.trainer.lr=1e-2",
        "reward_model.trainer.max_epochs=6",
        "labels.subsample=170",
    )
    result = train(tmp_path, *tiny.task("topics"), *noise, *settings, "env.dev_items=30")
    last = read_rows(tmp_path)[-1]
    assert last["dev/best_step"] == 1
    assert result.score > 0.8 > last["dev/score"]
    assert rescore(tmp_path).startswith(f"Score {result.score:.3f} (weighted F1)")
    assert rlhf_lab.load_policy(tmp_path).act("the goal match team") == "sport"
    right, wrong = rlhf_lab.load_reward(tmp_path)(["a rice soup"] * 2, ["food", "travel"])
    assert right > wrong


def test_a_fine_tuned_tagger_is_saved_with_its_encoder(tiny, tmp_path):
    tuned = "encoder.fine_tune=true", "encoder.lr=1e-3", "reward_model=bradley_terry"
    result = train(tmp_path, *tiny.task("ner"), *tuned, *LEARN)
    policy = rlhf_lab.load_policy(tmp_path)
    assert result.score > 0.9
    assert policy.act("the musa big kano") == ["O", "B-PER", "O", "B-LOC"]
    first = json.loads((tmp_path / "labels.jsonl").read_text().splitlines()[0])
    assert len(first["words"]) == len(first["tags"]) and first["vetted"]


def test_scores_are_span_f1_and_weighted_f1(tiny):
    tags, topics = (make_loop(quick(*tiny.task(env))).env for env in ("ner", "topics"))
    assert tags.f1([["B-PER", "I-PER", "B-LOC"]], [["B-PER", "O", "B-LOC"]]) == 0.5
    assert topics.f1([["a"], ["a"], ["a"], ["b"]], [["a"]] * 4) == pytest.approx(0.75 * 6 / 7)


def test_how_many_labels_of_ones_own_file_are_wrong_is_not_known(tiny, tmp_path):
    own = f"env.path={tiny / 'topics/train_clean.tsv'}", "env.clean=20", "steps=1"
    assert train(tmp_path, *tiny.task("topics"), *own).noise_rate_true is None
