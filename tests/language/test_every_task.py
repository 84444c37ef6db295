"""What holds for control must hold for text."""

import shutil

import pytest
import torch

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands.evaluate import rescore
from rlhf_lab.text import hub
from tests.engine.test_devices import assert_cuda_agrees_with_a_cpu
from tests.engine.test_resume import assert_same_run, crash_at, resume
from tests.helpers import finish, make_loop, quick, read_result, toy, train

FAMILIES = [
    ["topics", "reward_model=confusion", "encoder.fine_tune=true"],
    ["ner", "noise_model=crowd"],
    ["ner", "noise_model=crowd", "reward_model=adaptive"],
    ["text_preferences", "noise_model=flip", "encoder.fine_tune=true", "labels.budget=60"],
    ["prompting", "algo=awr", "reward_model=rime"],
    ["dialogue", "algo=decoupled_vhrl", "noise_model=length_bias", "algo.n_steps=2"],
    ["dialogue", "algo=ppo", "reward_model=composite"],
    ["completion", "algo=ppo", "algo.policy.lora_rank=2"],
]
each_family = pytest.mark.parametrize("family", FAMILIES, ids=" ".join)


@each_family
def test_a_broken_run_resumes_exactly_and_scores_the_same_again(
    tiny, tmp_path, monkeypatch, family
):
    settings = *tiny.task(family[0]), *family[1:]
    whole = train(tmp_path / "whole", *settings, drawn=True)
    crash_at(whole.steps // 3, tmp_path / "broken", *settings)
    if family[0] == "dialogue":  # its pre-trained model is in the checkpoint
        monkeypatch.setenv("RLHF_LAB_CACHE", str(tmp_path / "empty"))
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert rescore(tmp_path / "broken", device="cpu").startswith(f"Score {whole.score:.3f} ")


@each_family
def test_no_tensor_is_made_without_the_runs_device(tiny, family):
    plain, watched = (make_loop(quick(*tiny.task(family[0]), *family[1:])) for _ in range(2))
    finish(plain)
    watched.iterate()  # loads the models that are loaded late
    with torch.device("meta"):
        finish(watched)
        measured = watched.evaluate(4)
    assert watched.weights_sha256() == plain.weights_sha256()
    assert measured == plain.evaluate(4)


@pytest.mark.cuda
@each_family
def test_a_cuda_run_goes_on_on_a_cpu(tiny, tmp_path, family):
    run = train(tmp_path, *tiny.task(family[0]), *family[1:], "device=cuda")
    longer = rlhf_lab.train([f"resume={tmp_path}", "device=cpu", f"steps={2 * run.steps}"])
    assert (run.device, longer.status, longer.device) == ("cuda", "finished", "cpu")


@pytest.mark.cuda
@each_family
def test_cuda_agrees_with_a_cpu(tiny, family, monkeypatch):
    assert_cuda_agrees_with_a_cpu([*tiny.task(family[0]), *family[1:]], monkeypatch)


@pytest.mark.parametrize("family", [FAMILIES[at] for at in (0, 4, 7)], ids=" ".join)
def test_bfloat16_changes_the_weights_a_little(tiny, tmp_path, family):
    settings = *tiny.task(family[0]), *family[1:]
    full, half = (train(tmp_path / on, *settings, f"bfloat16={on}") for on in ("false", "true"))
    assert half.weights_sha256 != full.weights_sha256
    assert half.score == pytest.approx(full.score, abs=0.15)


def test_a_model_that_is_lost_during_a_run_fails_it_and_it_goes_on_later(tiny, tmp_path):
    """The answerer is loaded when it is first asked."""
    model = shutil.copytree(tiny / "causal", tmp_path / "model")
    weights = (model / "model.safetensors").rename(tmp_path / "away")
    with pytest.raises(LabError, match=r"cannot be loaded.*network"):
        train(tmp_path / "run", *tiny.task("prompting"), f"env.answerer.name={model}")
    assert read_result(tmp_path / "run")["status"] == "failed"
    weights.rename(model / "model.safetensors")
    assert resume(tmp_path / "run").status == "finished"


@pytest.mark.parametrize(
    ("env", "override", "message"),
    [
        ("topics", "algo=ppo", "algo=greedy"),
        ("topics", "reward_model=env", "labelled texts"),
        ("topics", "noise_model=myopic", "flip, matrix or crowd"),
        ("topics", "annotator=scripted", "annotator=file"),
        ("topics", "noise_model.rate=0.2", "add noise_model=flip"),
        ("prompting", "algo=vhrl", "algo=reinforce"),
        ("prompting", "algo=greedy", "algo=awr"),
        ("prompting", "env.shots=6", "env.candidates"),
        ("prompting", "env.group=1 reward_model=rime", "env.group"),
        ("dialogue", "algo=sac", "algo=sac needs"),
        ("dialogue", "reward_model=pebble", "reward_model=rime"),
        ("dialogue", "+env.rewards.qestion=1", "none of question"),
        ("completion", "reward_model=composite", "reward_model=env"),
        (None, "algo=greedy", "algo=awr"),
        (None, "algo.kl_coef=0.1", "set it to 0"),
        (None, "noise_model=length_bias", "env=completion"),
    ],
)
def test_a_senseless_combination_is_refused_before_any_model_loads(
    tiny, monkeypatch, env, override, message
):
    monkeypatch.setattr(hub, "load_model", None)
    with pytest.raises(LabError, match=message):
        make_loop([*(tiny.task(env) if env else toy()), *override.split()])
