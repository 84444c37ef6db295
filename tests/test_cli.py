import subprocess
import sys

import pytest

from tests.helpers import ROOT, command, quick, read_result, toy, train
from tests.offline_wandb import OfflineRun

NOISE = """
from rlhf_lab.noise.base import Noise, flip

class Contrary(Noise):
    def __call__(self, labels, truth):
        return flip(labels, labels.mask[:, 0])
"""


@pytest.mark.slow
def test_a_sweep_gives_a_whole_run_for_each_setting(tmp_path):
    swept = ["reward_model.threshold_alpha=0.25,0.5", "noise_model.rate=0.1,0.3"]
    overrides = [*quick(*toy(), "wandb.mode=auto"), *swept, f"hydra.sweep.dir={tmp_path}/sweep"]
    done = subprocess.run(
        [sys.executable, "train.py", "-m", *overrides], cwd=ROOT, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    folders = [tmp_path / "sweep" / str(job) for job in range(4)]
    assert [read_result(folder)["status"] for folder in folders] == ["finished"] * 4
    runs = [OfflineRun(folder) for folder in folders]
    assert len({run.starts[0].run_id for run in runs}) == 4
    assert {run.starts[0].run_group for run in runs} == {f"{tmp_path.name}/sweep"}
    assert [run.config["noise_model"]["rate"] for run in runs] == [0.1, 0.3, 0.1, 0.3]
    alone = train(tmp_path / "alone", *toy(), "noise_model.rate=0.3")
    assert read_result(folders[3])["weights_sha256"] == alone.weights_sha256


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train algo=nope", "Available options"),
        ("train sead=1", "no setting sead"),
        ("train noise_model.rate=2", "noise_model.rate=2"),
        ("train seed=1,2", "--multirun"),
        ("train resume=absent", "not a run's folder"),
        ("eval absent", "not a run's folder"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing_behind(words, message, tmp_path):
    done = command(*words.split(), cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr and len(done.stderr.splitlines()) < 10
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_users_own_class_and_yaml_file_train_resume_and_evaluate(tmp_path):
    (tmp_path / "mine.py").write_text(NOISE)
    (tmp_path / "conf/noise_model").mkdir(parents=True)
    (tmp_path / "conf/noise_model/contrary.yaml").write_text("contrary: {_target_: mine.Contrary}")
    command("train", "--config-dir", "conf", *quick("noise_model=contrary"), cwd=tmp_path)
    (run,) = tmp_path.glob("outputs/*/*")
    command("train", f"resume={run}", "steps=308", cwd=tmp_path, RLHF_LAB_TRUST="mine")
    assert list(tmp_path.glob("outputs/*/*")) == [run]
    result = read_result(run)
    assert (result["noise_model"], result["noise_rate_true"], result["steps"]) == (
        "contrary",
        1,
        308,
    )
    assert f"{result['score']:,.1f}" in command("eval", run, cwd=tmp_path).stdout


def test_help_lists_the_options_without_importing_torch():
    done = command("train", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert "reward_model: adaptive, adt, bradley_terry" in done.stdout
    assert "sampler: disagreement" in done.stdout
    assert "| hydra" in done.stderr
    assert " torch" not in done.stderr


def test_a_config_is_refused_briefly_and_leaves_no_folder(tmp_path):
    done = command("train", "env=cartpole", "algo=sac", cwd=tmp_path)
    assert done.returncode == 1 and "\nError: algo=sac needs" in done.stderr
    assert "Traceback" not in done.stderr and not [*tmp_path.glob("outputs/*/*")]


def test_a_control_run_never_imports_transformers_and_repeats_in_another_process(tmp_path):
    words = *quick(*toy(), "seed=0"), f"hydra.run.dir={tmp_path}/apart"
    done = command("train", *words, PYTHONPROFILEIMPORTTIME="1")
    assert " torch" in done.stderr and " transformers" not in done.stderr
    here = train(tmp_path / "here", *toy(), "seed=0")
    own = {"seconds": 0, "confirm": ""}  # that command may have the run's folder
    assert read_result(tmp_path / "apart") | own == here | own
