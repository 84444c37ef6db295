import json
import os
import shlex
import shutil
from unittest.mock import patch

import numpy as np
import pytest

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands.evaluate import rescore
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.keys import as_override
from rlhf_lab.engine import checkpoint
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.launch import _resumed_config
from rlhf_lab.engine.offline import OfflineFit
from rlhf_lab.engine.online import OnlineLoop
from rlhf_lab.rewards.learned import LearnedReward
from tests.helpers import command, quick, read_result, read_rows, toy, train

ALWAYS = "checkpoint_seconds=0"

SUPERVISED = {"env=topics", "env=ner", "env=text_preferences", "algo=cpl"}


class Crash(Exception):
    pass


def crash_at(step, folder, *overrides):
    job = OfflineFit if SUPERVISED & {*overrides} else OnlineLoop
    iterate = job.iterate

    def crashing(loop):
        if loop.clock.step >= step:
            raise Crash
        return iterate(loop)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
        patch.setattr(job, "iterate", crashing)
        train(folder, *overrides, ALWAYS)


def resume(folder, *overrides):
    return rlhf_lab.train([f"resume={folder}", *overrides])


def assert_same_run(first, second):
    own = {"seconds": 0, "confirm": ""}  # that command has the run's folder, or how it was started
    assert read_result(first) | own == read_result(second) | own
    assert read_rows(first) == read_rows(second)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"), *toy("Faulty")).folder


@pytest.mark.parametrize(
    "overrides",
    [
        "env=pendulum labels.history=60 algo.buffer_iterations=2 sampler=disagreement"
        " reward_model.convexity=0.6",
        "env=cartpole algo=ppo noise_model=[stochastic,crowd] reward_model=rune",
        "algo=sac reward_model=surf noise_model=systematic reward_model.trainer.max_epochs=2",
        "algo=sac reward_model.warm_start=true reward_model.explore_steps=120"
        " reward_model.warm_start_updates=10",
        "env=reacher algo=ppo reward_model=env",
        "reward_model=adaptive noise_model=crowd reward_model.trainer.max_updates=3",
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(overrides, tmp_path, capsys):
    train(tmp_path / "whole", *overrides.split())
    crash_at(84, tmp_path / "broken", *overrides.split())
    crash_at(196, tmp_path / "broken", *overrides.split())
    resume(tmp_path / "broken")
    assert "Resuming from step 196" in capsys.readouterr().out
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("name", "exit_status", "status", "step"),
    [
        ("SIGINT", 130, "interrupted", 196),
        ("SIGTERM", 143, "interrupted", 196),
        ("SIGKILL", -9, "running", 168),
    ],
)
def test_a_signalled_process_resumes_exactly(
    name, exit_status, status, step, unbroken, tmp_path, capsys
):
    overrides = quick(*toy("Faulty"), *([ALWAYS] if name == "SIGKILL" else []))
    stopped = command("train", *overrides, f"hydra.run.dir={tmp_path}", TOY_FAULT=name)
    assert (stopped.returncode, stopped.stderr) == (exit_status, "")
    assert read_result(tmp_path)["status"] == status
    resume(tmp_path)
    assert f"Resuming from step {step}" in capsys.readouterr().out
    assert_same_run(unbroken, tmp_path)


@pytest.mark.parametrize("writes", [0, 1, 2, 5, 9, 13])
def test_a_disk_that_fills_up_in_any_write_of_a_checkpoint_loses_nothing(
    writes, unbroken, tmp_path
):
    save, done = checkpoint.torch.save, []

    def filling(content, file):
        if len(done) == writes:
            file.write(b"half")
            raise OSError(28, "No space left on device")
        done.append(save(content, file))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(checkpoint.torch, "save", filling)
        train(tmp_path, *toy("Faulty"), ALWAYS)
    assert read_result(tmp_path)["status"] == "failed"
    resume(tmp_path)
    assert_same_run(unbroken, tmp_path)


def test_a_disk_that_stays_full_still_has_room_for_the_status(unbroken, tmp_path, capsys):
    sync, iterate, room = os.fsync, OnlineLoop.iterate, []

    def used():
        return sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())

    def filled_by_another_program(loop):
        room.extend([used()] if loop.clock.step == 140 else [])
        return iterate(loop)

    def syncing(file):
        if room and used() > room[0]:
            raise OSError(28, "No space left on device")
        sync(file)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(OnlineLoop, "iterate", filled_by_another_program)
        patch.setattr(os, "fsync", syncing)
        train(tmp_path, *toy("Faulty"), ALWAYS)
    assert read_result(tmp_path)["status"] == "failed"
    assert f"resume={tmp_path}" in capsys.readouterr().out
    assert len(np.load(tmp_path / "labels.npz")["label"]) == 30
    resume(tmp_path)
    assert_same_run(unbroken, tmp_path)


@pytest.mark.parametrize("pattern", ["state-*140.pt", "rows-loop.replay.table-28-35.pt"])
def test_a_checkpoint_cut_short_falls_back_to_the_one_before(pattern, unbroken, tmp_path, capsys):
    crash_at(140, tmp_path, *toy("Faulty"))
    (newest,) = (tmp_path / "checkpoint").glob(pattern)
    newest.write_bytes(newest.read_bytes()[:500])
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 16')
    resume(tmp_path)
    printed = capsys.readouterr().out
    assert "is damaged" in printed and "Resuming from step 112" in printed
    assert_same_run(unbroken, tmp_path)


def test_checkpoints_write_rows_once_and_delete_those_that_have_left_the_replay(tmp_path):
    train(tmp_path, *toy(), "labels.history=56", "algo.buffer_iterations=2", ALWAYS)
    names = sorted(path.name for path in (tmp_path / "checkpoint").glob("rows-loop.replay*"))
    assert names == [f"rows-loop.replay.table-{row}-{row + 7}.pt" for row in (49, 56, 63)]


def test_an_environment_that_cannot_be_replayed_starts_new_episodes_and_says_so(tmp_path, capsys):
    crash_at(84, tmp_path, *toy("Unseeded"))
    assert resume(tmp_path).status == "finished"
    assert "new ones start" in capsys.readouterr().out


def test_a_finished_run_is_skipped_unless_it_is_given_more_steps(unbroken, tmp_path, capsys):
    folder = shutil.copytree(unbroken, tmp_path / "moved")
    assert train(folder, *toy("Faulty")) == resume(folder) == read_result(unbroken)
    assert capsys.readouterr().out.count("already finished") == 2
    longer = resume(folder, "steps=336")
    assert (longer.steps, longer.labels) == (336, 30)
    assert [row["step"] for row in read_rows(folder)] == list(range(0, 337, 28))


def test_a_folder_that_holds_another_run_is_refused_and_left_alone(unbroken):
    with pytest.raises(LabError, match=r"differs in algo, seed, noise_model\.rate\."):
        train(unbroken, *toy("Faulty"), "seed=3", "noise_model.rate=0.1", "algo=ppo")
    for change in "noise_model.rate=0.1", "algo=ppo", "seed=1", "experiment=ppo_pong":
        with pytest.raises(LabError, match="cannot change"):
            resume(unbroken, change)
    assert read_result(unbroken)["status"] == "finished"


def test_a_run_cannot_be_shortened(tmp_path):
    crash_at(140, tmp_path, *toy())
    with pytest.raises(LabError, match="already taken 140"):
        resume(tmp_path, "steps=56")


def test_a_folder_in_use_is_refused(unbroken):
    with RunFolder(unbroken).locked(), pytest.raises(LabError, match="Another process"):
        resume(unbroken)


def test_a_folder_from_a_newer_version_is_refused(unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "newer")
    (folder / "result.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(LabError, match=r"format 99.*Upgrade"):
        resume(folder)


def test_other_files_among_the_checkpoints_are_left_alone(tmp_path):
    crash_at(56, tmp_path, *toy())
    (tmp_path / "checkpoint/notes").mkdir()
    (tmp_path / "checkpoint/keep.pt").touch()
    assert resume(tmp_path).status == "finished"
    assert (tmp_path / "checkpoint/keep.pt").exists()
    assert len(list(tmp_path.glob("checkpoint/state-*"))) == 2


def test_a_device_that_answers_no_more_leaves_a_true_status(tmp_path, monkeypatch):
    def fail(*_):
        monkeypatch.setattr(LearnedReward, "labels", fail)
        raise RuntimeError("CUDA error: device-side assert triggered")

    monkeypatch.setattr(OnlineLoop, "iterate", fail)
    with pytest.raises(RuntimeError):
        train(tmp_path, *toy())
    result = read_result(tmp_path)
    assert result["status"] == "failed" and "device-side assert" in result["error"]


def test_a_run_that_broke_after_its_last_step_still_writes_its_samples(tiny, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("rlhf_lab.engine.outputs.suspects", lambda *_: 1 / 0)
        train(tmp_path, *tiny.task("completion"), "reward_model=env", "steps=32")
    assert resume(tmp_path).score == read_rows(tmp_path)[-1]["eval/score"]
    assert (tmp_path / "samples.csv").exists()


def test_scoring_an_unfinished_run_says_so(tmp_path, unbroken):
    crash_at(56, tmp_path, *toy())
    assert "step 56 of 280" in rescore(tmp_path)
    assert "unfinished" not in rescore(unbroken)


def test_a_resumed_run_may_name_its_experiment_again_with_more_steps(tmp_path):
    experiment = "experiment=rime_walker"
    (folder := RunFolder(tmp_path)).write_config(compose_request([experiment]).config)
    request = compose_request([f"resume={tmp_path}", experiment, "steps=2000000"])
    assert _resumed_config(request, folder)["steps"] == 2_000_000


def test_the_printed_command_resumes_under_any_folder_name(tmp_path, capsys):
    folder = tmp_path / "José's (2), [a]"
    place = shlex.split(as_override("hydra.run.dir", folder))
    stopped = patch.object(OnlineLoop, "iterate", side_effect=KeyboardInterrupt)
    with stopped, pytest.raises(KeyboardInterrupt):
        rlhf_lab.train([*quick(*toy(), "steps=28"), *place])
    printed = capsys.readouterr().out.rpartition("To go on: ")[2].partition("rlhf-lab ")[2]
    assert command(*shlex.split(printed)).returncode == 0
    assert read_result(folder)["status"] == "finished"
