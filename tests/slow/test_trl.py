"""Two real processes on the CPU, started with the shipped configs, against one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import only_loopback
from tests.trl_processes import CASES, train

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def launch(config, folder, mode):
    words = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", "2"]
    words += ["--config_file", ROOT / f"rlhf_lab/integrations/trl/{config}.yaml"]
    return subprocess.run(
        [*only_loopback(), *words, "-m", "tests.trl_processes", folder, mode],
        cwd=ROOT,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )


def found(folder, label, kind, name, done):
    paths = sorted(folder.glob(f"{label}-{kind}-{name}-?.json"))
    assert len(paths) == 2, done.stderr[-6000:]
    first, second = (json.loads(path.read_text()) for path in paths)
    assert first == second  # the processes hold one state
    return first


def assert_as_one_process(two, kind, name, folder):
    one = train(kind, name, folder, 1)
    for key in "loss", "grad_norm", "denoiser/noise_rate", "p_wrong":
        assert two[key] == pytest.approx(one[key], abs=1e-4), (kind, name, key)


def test_two_processes_train_as_one_and_resume_after_a_kill(tmp_path):
    done = launch("ddp", tmp_path, "ddp")
    for case in CASES:
        assert_as_one_process(found(tmp_path, "ddp", *case, done), *case, tmp_path / "one")
    assert "SIGKILL" in done.stderr and not (tmp_path / "killed/p_wrong.csv").exists()
    assert not (tmp_path / "killed/checkpoint-15").exists()

    whole = found(tmp_path, "ddp", "dpo", "adaptive", done)
    done = launch("ddp", tmp_path, "resume")
    for key, values in found(tmp_path, "resume", "dpo", "adaptive", done).items():
        assert values == pytest.approx(whole[key], abs=1e-6), key


def test_sharded_weights_train_as_one_process(tmp_path):
    done = launch("fsdp", tmp_path, "fsdp")
    for case in CASES[::2]:
        two = found(tmp_path, "fsdp", *case, done)
        assert two["sharded"]
        assert_as_one_process(two, *case, tmp_path / "one")
