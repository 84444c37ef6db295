"""Real sweeps through Hydra's plugins."""

import os
import signal
import subprocess
import tempfile

import joblib
import pytest
import yaml

import rlhf_lab
from rlhf_lab.sweeps.worker import jobs_that_fit
from tests.engine.test_resume import assert_same_run
from tests.helpers import (
    PROGRAM,
    ROOT,
    command,
    only_loopback,
    quick,
    read_result,
    sweep_words,
    toy,
    train,
    wait_for,
)

pytestmark = pytest.mark.slow

GRID = "seed=1,2,3", "reward_model.threshold_alpha=0.25,0.5", "noise_model.rate=0.1,0.2,0.3"
WITH_A_FAILURE = "noise_model.rate=7,0.1"


def assert_one_failed_and_one_is_right(done, sweep, tmp_path):
    assert done.returncode == 1 and "1 finished, 1 failed" in done.stdout, done.stderr
    assert "Traceback" in (sweep / "0/train.log").read_text()
    train(tmp_path / "alone", *toy(), "noise_model.rate=0.1")
    assert_same_run(tmp_path / "alone", sweep / "1")


def test_a_parallel_sweep_killed_half_way_ends_as_an_unbroken_serial_one(tmp_path):
    settings = *GRID, "steps=840", "checkpoint_seconds=0.1"
    assert command(*sweep_words(tmp_path / "whole", *settings)).returncode == 0
    words = sweep_words(tmp_path / "broken", *settings, "hydra/launcher=joblib")
    with subprocess.Popen([PROGRAM, *words], cwd=ROOT) as process:
        wait_for(lambda: len(list(tmp_path.glob("broken/9/checkpoint/state-*"))) > 1, 300)
        process.kill()  # it alone: its workers must notice
    statuses = {row["status"] for row in rlhf_lab.report(tmp_path / "broken").runs}
    assert statuses == {"finished", "unfinished", "missing"}
    done = command(*words)
    assert done.returncode == 0, done.stderr
    for job in map(str, range(18)):
        assert_same_run(tmp_path / "whole" / job, tmp_path / "broken" / job)
    whole, broken = (rlhf_lab.report(tmp_path / name) for name in ("whole", "broken"))
    assert (len(broken.runs), [row["finished"] for row in broken.summary]) == (18, [3] * 6)
    assert broken.comparisons == whole.comparisons


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_failed_job_does_not_stop_the_others(launcher, tmp_path):
    done = command(*sweep_words(tmp_path / "sweep", WITH_A_FAILURE, f"hydra/launcher={launcher}"))
    assert_one_failed_and_one_is_right(done, tmp_path / "sweep", tmp_path)


def test_a_tuning_runs_through_a_launcher_and_tests_on_other_noise(tmp_path):
    methods = "reward_model=rime,bradley_terry,env", "hydra/launcher=joblib"
    search = "--search", "reward_model.trainer.lr=interval(0.001,0.01)", "--trials", "2"
    seeds = "--search-seeds", "7", "--test-seeds", "1", "--test", "noise_model.rate=0.1,0.3"
    done = command("tune", *quick(*toy()), *methods, *search, *seeds, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Finished runs: 6 of 6" in done.stdout and done.stdout.count("best of 2 trials") == 2
    assert "Swept: reward_model, noise_model.rate." in done.stdout


def test_joblib_shares_the_cores_out(tmp_path):
    settings = *toy("Threads"), "reward_model=constant", "threads=null", "seed=0,1"
    command(*sweep_words(tmp_path, *settings, "hydra/launcher=joblib"))
    assert [read_result(tmp_path / job)["score"] for job in "01"] == pytest.approx([1, 1])
    assert [jobs_that_fit(count) for count in (1, joblib.cpu_count(), 999)] == [
        joblib.cpu_count(),
        1,
        1,
    ]


def test_a_pre_empted_job_is_requeued_and_resumes(tmp_path):
    settings, job = ("steps=14000", "checkpoint_seconds=0.2"), tmp_path / "sweep/0"
    words = sweep_words(tmp_path / "sweep", *settings, "hydra/launcher=submitit_local")
    with subprocess.Popen([PROGRAM, *words], cwd=ROOT) as process:
        wait_for(lambda: len(list(job.glob("checkpoint/state-*"))) > 1)
        (controller,) = (int(path.name) for path in tmp_path.glob("sweep/.submitit/[0-9]*"))
        (task,) = subprocess.check_output(["pgrep", "-P", str(controller)]).split()
        for number in signal.SIGTERM, signal.SIGUSR2:  # as Slurm does
            os.kill(int(task), number)
        assert process.wait(300) == 0
    assert "Resuming from step" in (job / "train.log").read_text()
    train(tmp_path / "alone", *toy(), *settings)
    assert_same_run(tmp_path / "alone", job)


def test_optuna_maximises_the_score_outlives_failures_and_resumes(tmp_path):
    words = sweep_words(tmp_path, "experiment=rime_search", "hydra/launcher=joblib")
    assert command(*words, "hydra.sweeper.n_trials=4").returncode == 0
    first = (tmp_path / "0/result.json").read_bytes()
    assert command(*words, "hydra.sweeper.n_trials=6").returncode == 0
    assert (tmp_path / "0/result.json").read_bytes() == first
    scores = [row["score"] for row in rlhf_lab.report(tmp_path).runs]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"]
    assert len(scores) == 6 and best == max(scores) > min(scores)
    assert "holds a different run" in command(*words, "hydra.sweeper.sampler.seed=1").stderr

    search = "hydra/sweeper=optuna", "noise_model.rate=interval(0,1.5)", "hydra.sweeper.n_trials=10"
    done = command(*sweep_words(tmp_path / "failing", *search))
    statuses = [row["status"] for row in rlhf_lab.report(tmp_path / "failing").runs]
    assert (done.returncode, len(statuses), {*statuses}) == (1, 10, {"finished", "failed"})


def test_each_search_adds_new_trials_to_a_stored_study(tmp_path):
    import optuna

    storage = f"sqlite:///{tmp_path}/study.db"
    search = "hydra/sweeper=optuna", "algo.lr=interval(0.001,0.01)", "hydra.sweeper.n_trials=1"
    stored = f"hydra.sweeper.storage={storage}", "hydra.sweeper.study_name=lr"
    for folder in "first", "second":
        done = command(*sweep_words(tmp_path / folder, *search, *stored))
        assert done.returncode == 0, done.stderr
    trials = optuna.load_study("lr", storage).trials
    scores = [row["score"] for row in rlhf_lab.report(tmp_path).runs]
    assert [trial.value for trial in trials] == scores and trials[0].params != trials[1].params


def test_ray_in_a_network_namespace_with_only_loopback(tmp_path):
    words = sweep_words(tmp_path / "sweep", WITH_A_FAILURE, "hydra/launcher=ray")
    with tempfile.TemporaryDirectory() as short:  # a socket's path has at most 107 bytes
        variables = os.environ | {
            "HOME": short,
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        done = subprocess.run(
            [*only_loopback(), PROGRAM, *words],
            cwd=ROOT,
            env=variables,
            capture_output=True,
            text=True,
            timeout=400,
        )
    assert_one_failed_and_one_is_right(done, tmp_path / "sweep", tmp_path)
