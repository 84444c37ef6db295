import json
from contextlib import ExitStack

import pytest
import torch
from hydra.errors import MissingConfigException

import rlhf_lab
from rlhf_lab.config.compose import compose_request, explain
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.hardware import pick_device
from rlhf_lab.sweeps.manifest import with_first_settings, write_manifest
from rlhf_lab.sweeps.worker import free_slot
from tests.helpers import command, read_result, sweep_words, toy, train

TOYS = "env.id=tests.toys:Faulty-v0,{}-v0,tests.toys:Aim-v0"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_failed_jobs_are_recorded_the_others_go_on_and_a_second_go_finishes(tmp_path):
    sweep = tmp_path / "sweep"
    words = sweep_words(sweep, TOYS.format("Typo"), "checkpoint_seconds=0")
    done = command(*words, TOY_FAULT="raise")
    assert done.returncode == 1
    assert "2 of 3 jobs did not finish" in done.stderr and "Traceback" not in done.stderr
    table = [line.split()[:3] for line in done.stdout.splitlines() if line[1:3] == "  " != line[:2]]
    assert [row[2] for row in table] == ["failed", "failed", "finished"]
    for job, cause in ("0", "the toy broke"), ("1", "Typo"):
        assert cause in read_result(sweep / job)["error"]
        assert "Traceback" in (sweep / job / "train.log").read_text()
    assert [row["status"] for row in rlhf_lab.report(sweep).runs] == [row[2] for row in table]

    finished = (sweep / "2/result.json").read_bytes()
    done = command(*sweep_words(sweep, TOYS.format("tests.toys:Pick")))  # with the typo mended
    assert done.returncode == 0, done.stderr
    assert "Resuming from step 168" in done.stdout and "3 finished" in done.stdout
    assert (sweep / "2/result.json").read_bytes() == finished
    unbroken = train(tmp_path / "alone", *toy("Faulty"))
    assert read_result(sweep / "0")["weights_sha256"] == unbroken.weights_sha256

    before = contents(sweep)
    done = command(*sweep_words(sweep, "seed=5,6,7,8"))
    assert done.returncode == 1 and "differs in seed" in done.stderr
    assert contents(sweep) == before


def test_a_sweep_into_the_default_folder_finds_its_jobs(tmp_path):
    done = command("train", "-m", *toy(), "seed=1,2", cwd=tmp_path)
    assert done.returncode == 0 and "2 finished" in done.stdout, done.stderr
    (manifest,) = tmp_path.glob("multirun/*/*/sweep.json")
    assert [job["folder"] for job in json.loads(manifest.read_text())["jobs"]] == ["0", "1"]


def test_an_interrupted_sweep_says_what_is_left(tmp_path):
    done = command(*sweep_words(tmp_path, TOYS.format("tests.toys:Pick")), TOY_FAULT="SIGTERM")
    assert done.returncode == 143
    assert "1 unfinished, 2 missing" in done.stdout
    assert [row["env.id"][11:] for row in rlhf_lab.report(tmp_path).summary if row["missing"]] == [
        "Aim-v0",
        "Pick-v0",
    ]


@pytest.mark.parametrize(
    ("name", "key"),
    [("noise_by_method", "reward_model"), ("rime_thresholds", "reward_model.threshold_alpha")],
)
@pytest.mark.slow
def test_a_ready_sweep_needs_no_flag_and_gives_way_to_the_command_line(name, key, tmp_path):
    words = sweep_words(
        tmp_path, f"experiment={name}", "seed=1", "noise_model.rate=0.1", "steps=56"
    )
    done = command(*(word for word in words if word != "-m"))
    assert done.returncode == 0, done.stderr
    jobs = json.loads((tmp_path / "sweep.json").read_text())["jobs"]
    assert len({row[key] for row in rlhf_lab.report(tmp_path).summary}) == len(jobs) >= 3
    with pytest.raises(rlhf_lab.LabError, match="This is a sweep"):
        rlhf_lab.train([f"experiment={name}"])


def test_a_job_that_never_began_keeps_the_sweeps_defaults_but_not_the_users_old_value(tmp_path):
    def jobs(*words):
        return [compose_request([w, f"hydra.run.dir={tmp_path}/{n}"]) for n, w in enumerate(words)]

    planned = jobs("algo.lr=0.1", "algo.lr=0.2", "algo.lr=0.3")
    for job in planned:
        job.config["algo"]["gamma"] = 0.123  # the default of an earlier release
    write_manifest(tmp_path, planned)
    asked = jobs("algo.lr=0.1", "algo.lr=0.2", "algo.lr=0.4")
    assert with_first_settings(tmp_path, asked) == asked  # nothing has run, so nothing must match
    (tmp_path / "0/checkpoint").mkdir(parents=True)
    assert with_first_settings(tmp_path, asked)[2] == asked[2]
    assert [path.parent.name for path in tmp_path.glob("*/run.yaml")] == ["1"]
    assert RunFolder(tmp_path / "1").read_config()["algo"]["gamma"] == 0.123


def test_running_jobs_take_the_gpus_in_turn_and_a_new_one_gets_the_freed_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("rlhf_lab.engine.hardware.check_kernels", lambda device: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with ExitStack() as long_jobs:
        with free_slot(tmp_path) as first:
            slots = [first, *(long_jobs.enter_context(free_slot(tmp_path)) for _ in range(2))]
        slots.append(long_jobs.enter_context(free_slot(tmp_path)))
    assert slots == [0, 1, 2, 0]
    assert [pick_device("auto", slot).index for slot in slots] == [0, 1, 0, 0]
    assert [str(pick_device(name, 1)) for name in ("cpu", "cuda:0")] == ["cpu", "cuda:0"]


def test_a_missing_launcher_gets_its_install_line():
    error = MissingConfigException(
        "In 'hydra/config': Could not find 'hydra/launcher/submitit_slurm'"
    )
    assert 'pip install "rlhf-lab[submitit]"' in explain(error)


def test_an_impossible_value_is_pointed_out_before_any_job_runs(tmp_path):
    done = command(*sweep_words(tmp_path, "noise_model.rate=2,3"))
    assert done.stdout.splitlines()[1].startswith(
        "Warning: job 0 will be refused. noise_model.rate"
    )
