"""`env=chat` from the command line: in two processes, killed, and in a sweep."""

import os
import subprocess

import pytest

import rlhf_lab
from tests import chat_task
from tests.helpers import (
    PROGRAM,
    ROOT,
    command,
    only_loopback,
    quick,
    read_result,
    read_rows,
    train,
    wait_for,
)
from tests.offline_wandb import OfflineRun

pytestmark = pytest.mark.slow

LAUNCH = PROGRAM.with_name("accelerate"), "launch", "--num_processes", "2"
LAUNCH += "--config_file", "rlhf_lab/integrations/trl/ddp.yaml"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return [*chat_task.build(tmp_path_factory.mktemp("chat")), "noise_model=flip"]


def in_two_processes(*words):
    return subprocess.Popen(
        [*only_loopback(), *LAUNCH, "train.py", *words],
        cwd=ROOT,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_two_processes_that_are_killed_and_resumed_give_one_processs_run(task, tmp_path):
    words = *task, "labels.budget=128", "algo.epochs=3", "eval.times=3"
    alone, folder = train(tmp_path / "alone", *words), tmp_path / "two"
    own = "wandb.mode=offline", "checkpoint_seconds=0", f"hydra.run.dir={folder}"
    first = in_two_processes(*quick(*words, *own))
    wait_for(lambda: first.poll() is not None or any(folder.glob("checkpoint/state-*10.pt")), 300)
    first.kill()  # and with it, every process of its namespace
    said = first.communicate()[0]
    assert read_result(folder)["status"] == "running", said

    second = in_two_processes(f"resume={folder}", "checkpoint_seconds=999")
    said = second.communicate(timeout=400)[0]
    assert second.returncode == 0 and said.count("Resuming from") == said.count("Finished") == 1, (
        said
    )
    rows, theirs = read_rows(folder), read_rows(alone)
    assert [row["step"] for row in rows] == [*range(25)]
    for name in "algo/loss", "eval/score", "labels/noise_rate_estimated", "eval/kl":
        ours, wanted = ([row[name] for row in one if name in row] for one in (rows, theirs))
        assert ours and ours == pytest.approx(wanted, rel=1e-5, abs=1e-5), name
    assert len({start.run_id for start in OfflineRun(folder).starts}) == 1
    assert rlhf_lab.load_policy(folder).act("rice") == rlhf_lab.load_policy(alone).act("rice")


def test_a_sweep_compares_denoisers_and_its_report_ranks_them(task, tmp_path):
    swept = "reward_model=bradley_terry,rime", "seed=1,2", "labels.budget=64"
    done = command("train", "-m", *quick(*task, *swept), f"hydra.sweep.dir={tmp_path}")
    assert done.returncode == 0, done.stderr
    runs = rlhf_lab.report(tmp_path).runs
    assert [run["status"] for run in runs] == ["finished"] * 4
    flips = {(run["seed"], run["noise_rate_true"]) for run in runs}
    assert len(flips) == 2  # one seed meets the same flips under each method
