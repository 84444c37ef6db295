import json
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import wandb
from PIL import Image

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.config.validate import WandbSettings
from rlhf_lab.tracking.tracker import NOT_SENT, Tracker, choose_mode
from tests.engine.test_resume import crash_at, resume
from tests.helpers import (
    command,
    read_csv,
    read_result,
    read_rows,
    sweep_words,
    toy,
    train,
)
from tests.offline_wandb import OfflineRun
from tests.preferences import text_rows, write_lines


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user who has never logged in."""
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))
    monkeypatch.delenv("WANDB_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_offline_file_has_config_metrics_and_summary(tmp_path, capsys):
    result = train(tmp_path, *toy(), "wandb.mode=offline", "wandb.project=trial")
    run = OfflineRun(tmp_path)
    assert run.starts[0].project == "trial"
    assert run.config["algo"]["critic_lr"] == run.config["algo"]["lr"]  # resolved
    logged = [{k: v for k, v in row.items() if not k.startswith("_")} for row in run.history[:-1]]
    assert logged == read_rows(tmp_path)
    assert all("/" in name for row in logged for name in row.keys() - {"step"})
    assert [metric.step_metric for metric in run.of("metric") if metric.glob_name] == ["step"]
    assert run.summary["score"] == result.score
    assert not run.of("stats")
    assert capsys.readouterr().out.count("wandb sync") == 1


def test_a_resumed_run_keeps_its_id_and_repeats_no_line(tmp_path, capsys):
    crash_at(140, tmp_path, *toy(), "wandb.mode=offline")
    assert [end.exit_code for end in OfflineRun(tmp_path).of("exit")] == [1]
    max(tmp_path.glob("checkpoint/state-*")).unlink()  # so that an iteration is done again
    time.sleep(1)  # W&B names its folders by the second
    crash_at(0, tmp_path, *toy(), "wandb.mode=offline")  # before it has caught up
    time.sleep(1)
    resume(tmp_path)
    run = OfflineRun(tmp_path)
    assert len(run.starts) == 3
    assert all(start.resume for start in run.starts[1:])
    assert capsys.readouterr().out.rpartition("wandb sync")[2].count("offline-run-") == 3
    assert len({start.run_id for start in run.starts}) == 1
    assert [row["step"] for row in run.history[:-1]] == list(range(0, 281, 28))


def test_without_credentials_auto_is_offline_and_online_is_refused(home):
    assert choose_mode("auto") == "offline"
    with pytest.raises(LabError, match="wandb login"):
        choose_mode("online")


@pytest.mark.parametrize(
    ("files", "variables", "mode"),
    [
        ({}, {}, "online"),
        ({}, {"WANDB_MODE": "disabled"}, "disabled"),
        ({}, {"WANDB_MODE": "dryrun"}, "offline"),
        ({}, {"WANDB_MODE": "ofline"}, "offline"),
        ({"wandb": "offline"}, {}, "offline"),  # as `wandb offline` writes it
        ({"wandb": "disabled"}, {}, "disabled"),
        ({".": "offline"}, {}, "offline"),  # for all of the user's projects
        ({".": "offline", "wandb": "online"}, {}, "online"),
        ({"wandb": "offline"}, {"WANDB_MODE": "online"}, "online"),
        ({"wandb": "offline"}, {"WANDB_DIR": "logs"}, "offline"),
        ({"logs/wandb": "disabled"}, {"WANDB_DIR": "logs"}, "disabled"),
    ],
)
def test_with_credentials_auto_is_wandbs_own_mode(files, variables, mode, home, monkeypatch):
    (home / "netrc").write_text(f"machine api.wandb.ai login user password {'0' * 40}\n")
    for folder, written in files.items():
        (home / folder).mkdir(parents=True, exist_ok=True)
        (home / folder / "settings").write_text(f"[default]\nmode = {written}\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert choose_mode("auto") == mode
    assert choose_mode("online") == "online"


def test_training_goes_on_when_wandb_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(wandb.Run, "log", lambda *_: 1 / 0)
    train(tmp_path, *toy(), "wandb.mode=offline")
    assert capsys.readouterr().out.count("W&B failed") == 1
    assert (read_result(tmp_path)["status"], len(read_rows(tmp_path))) == ("finished", 11)


@pytest.mark.slow
def test_a_sweep_outlives_the_death_of_wandbs_own_process(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_SERVICE", raising=False)  # or it shares an earlier test's process
    words = sweep_words(tmp_path, *toy("Faulty"), "seed=0,1", "wandb.mode=offline")
    sweep = command(*words, TOY_FAULT="wandb")
    assert (sweep.returncode, sweep.stdout.count("Warning: W&B")) == (0, 1), sweep.stdout
    assert len(read_rows(tmp_path / "0")) == len(read_rows(tmp_path / "1")) == 11
    assert OfflineRun(tmp_path / "1").summary["status"] == "finished"


def test_a_run_shows_its_policy_and_suspects_and_uploads_a_model_that_loads(tmp_path):
    folder = tmp_path / "run"
    train(folder, "env=pendulum", "wandb.mode=offline", "wandb.artifact=true", "wandb.text=true")
    run = OfflineRun(folder)
    (files,) = folder.glob("wandb/offline-run-*/files")
    media = run.history[-1]
    with Image.open(files / media["policy.path"]) as video:
        assert video.n_frames > 5 and video.size == (250, 250)
    table, local = (
        json.loads((files / media["suspects.path"]).read_text()),
        read_csv(folder / "suspects.csv"),
    )
    assert [
        dict(zip(table["columns"], map(str, row), strict=True)) for row in table["data"]
    ] == local

    (artifact,) = (artifact for artifact in run.of("artifact") if artifact.type == "model")
    for entry in artifact.manifest.contents:
        (path := tmp_path / "model" / entry.path).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(Path(entry.local_path).read_bytes())
    obs = np.array([1, 0, 0.5], np.float32)
    assert rlhf_lab.load_policy(tmp_path / "model").act(obs) == rlhf_lab.load_policy(folder).act(
        obs
    )


def test_the_suspects_are_mostly_the_flipped_labels(tmp_path):
    train(tmp_path, *toy(), "steps=2800", "labels.budget=600", "reward_model=bradley_terry")
    suspects, arrays = read_csv(tmp_path / "suspects.csv"), np.load(tmp_path / "labels.npz")
    rows = [int(suspect["row"]) for suspect in suspects]
    assert [s["winner"] for s in suspects] == ["ab"[int(label)] for label in arrays["label"][rows]]
    assert sum(s["truly_wrong"] == "True" for s in suspects) > 40


@pytest.mark.parametrize("asked", [False, True])
def test_users_text_is_sent_only_on_request(asked, tiny, tmp_path, monkeypatch):
    rows, _ = text_rows(40)
    for row in rows:
        row |= {"prompt": f"{row['prompt']} hush1", "response_a": f"{row['response_a']} hush2"}
        row |= {"hush3": row["winner"], "hush4": row.pop("winner")}  # a column for each annotator
    path = write_lines(tmp_path / "votes.jsonl", rows)
    words = f"env.path={path}", "env.columns.winner=[hush3,hush4]", "steps=1", "wandb.mode=offline"
    monkeypatch.setattr(sys, "argv", ["train.py", *words])
    train(tmp_path / "run", *tiny.task("text_preferences"), *words, *["wandb.text=true"] * asked)
    files = [file for file in tmp_path.glob("run/wandb/*/**/*") if file.is_file()]
    sent = b"".join(file.read_bytes() for file in files if file.suffix != ".log")
    assert [f"hush{number}".encode() in sent for number in range(1, 5)] == [asked] * 4
    assert b"p_wrong" in sent


def test_an_instruction_and_an_error_stay_at_home(tmp_path):
    config = {"annotator": {"instruction": "hush"}, "own": {"prompts": ["秘密", "a b", "relu"]}}
    tracker = Tracker(WandbSettings.checked(project="p"), "offline", config, tmp_path, "a1")
    tracker.finish({"status": "failed", "error": "Row 3 has 'hush'."})
    run = OfflineRun(tmp_path)
    assert run.config["own"]["prompts"] == [NOT_SENT, NOT_SENT, "relu"]
    assert "hush" not in str(run.records) and run.summary["status"] == "failed"
