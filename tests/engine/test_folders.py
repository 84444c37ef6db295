"""Where a run's relative paths lead, and which folders it refuses."""

import shutil
from pathlib import Path

import pytest

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.paths import with_paths_from
from tests.helpers import command, sweep_words, train
from tests.release.conftest import HERE, contents


def go_to(folder, monkeypatch):
    folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(folder)


def test_a_run_with_relative_paths_goes_on_and_loads_in_another_folder(tmp_path, monkeypatch):
    shutil.copytree(HERE / "0.1/data", tmp_path / "first/data")
    go_to(tmp_path / "first", monkeypatch)
    words = """env=completion env.model=data/causal env.judge=data/judge env.path=data/prompts.txt
        encoder.name=data/encoder encoder.layers=null env.max_new_tokens=3 algo=ppo steps=16
        algo.num_envs=8 labels.budget=6 labels.rounds=1 eval.episodes=4"""
    run = train(tmp_path / "run", *words.split()).folder
    go_to(tmp_path / "second", monkeypatch)
    Path("data").mkdir()
    Path("data/prompts.txt").write_text("another file of that name\n")
    assert rlhf_lab.train([f"resume={run}", "steps=24"]).steps == 24
    assert isinstance(rlhf_lab.load_policy(run).act("the rice"), str)
    assert RunFolder(run).read_config()["env"]["path"] == "data/prompts.txt"

    (tmp_path / "first").rename(tmp_path / "moved")
    go_to(tmp_path / "moved", monkeypatch)
    assert rlhf_lab.load_reward(run)(["the rice"], ["good"]).shape == (1,)


def test_a_run_of_0_2_finds_its_data_beside_its_outputs_folder(tmp_path, monkeypatch):
    shutil.copytree(HERE / "0.2/data", tmp_path / "first/data")
    run = shutil.copytree(HERE / "0.2/interrupted/offline", tmp_path / "first/outputs/day/time")
    go_to(tmp_path / "second", monkeypatch)
    assert rlhf_lab.train([f"resume={run}"]).status == "finished"


def test_only_paths_are_led_from_there(tmp_path):
    origin = tmp_path / "a [b]"
    (origin / "data").mkdir(parents=True)
    (origin / "data/part-1.csv").touch()
    others = {"text_column": "data", "model": "org/gpt", "answerer": {"name": "data", "url": "u"}}
    found = with_paths_from(origin, {"path": "data", "test_path": "data/*.csv"} | others)
    assert found.pop("path") == str(origin / "data")
    assert found.pop("test_path").endswith("/a [[]b]/data/*.csv") and found == others


def test_no_run_or_sweep_writes_into_an_audits_folder(tmp_path):
    audit = shutil.copytree(HERE / "0.2/audit", tmp_path / "audit")
    before = contents(audit)
    with pytest.raises(LabError, match="holds an audit"):
        train(audit)
    done = command(*sweep_words(audit, "seed=1,2"))
    assert done.returncode == 1 and "holds an audit" in done.stderr
    assert contents(audit) == before
