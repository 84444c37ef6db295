import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from PIL import Image

import rlhf_lab
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check
from rlhf_lab.core.records import Labels, Segments, Transitions
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import CPU
from rlhf_lab.core.spec import Spec
from rlhf_lab.engine.runner import job_class

ROOT = Path(__file__).parent.parent
PROGRAM = Path(sys.executable).with_name("rlhf-lab")
SPEC = Spec((1,), low=(-1.0,), high=(1.0,), episode_steps=20, segment_steps=4)

# Iterations of 28 steps, which end in the middle of the toys' episodes.
QUICK = {"steps": 280, "algo.num_envs": 4, "algo.n_steps": 7}
QUICK |= {"labels.budget": 30, "labels.rounds": 3, "eval.episodes": 3, "eval.interim_episodes": 1}
QUICK |= {"eval.times": 2, "wandb.mode": "disabled", "device": "cpu"}
QUICK_PARTS = {
    "awr": {"algo.policy_updates": 3, "algo.critic_updates": 3},
    "ppo": {"algo.epochs": 2},
    "sac": {"algo.policy.hidden": "[16]", "algo.learning_starts": 28, "algo.updates_per_step": 0.1},
}
QUICK_PARTS["sac"] |= {"algo.hand_over_updates": 2}
QUICK_PARTS = {algo: own | {"algo.batch_size": 32} for algo, own in QUICK_PARTS.items()}


def toy(name="Aim"):
    return ["env=gym", f"env.id=tests.toys:{name}-v0", "env.segment_steps=3"]


def quick(*overrides):
    """These overrides, after others that make the run tiny."""
    given = dict(override.split("=", 1) for override in overrides)
    chosen = QUICK | QUICK_PARTS.get(given.get("algo", "awr"), {}) | given
    if "encoder.name" in given or given.get("env") == "chat":  # tasks on text bring their own sizes
        chosen = {"wandb.mode": "disabled", "device": "cpu"} | given
    return [f"{key}={value}" for key, value in chosen.items()]


def train(folder, *overrides, drawn=False):
    """Unless they are `drawn`, the curves are laid out but left blank: that halves a tiny run."""
    with nullcontext() if drawn else patch("rlhf_lab.reports.curves.png", _blank):
        return rlhf_lab.train([*quick(*overrides), f"hydra.run.dir={folder}"])


def _blank(figure):
    Image.new("1", (1, 1)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def make_loop(overrides, device=CPU):
    config = compose_request(overrides).config
    loop = job_class(config)(Builder(config, device), check(config))
    loop.pretrain()
    return loop


def finish(loop):
    """Run the loop out, and return each iteration's metrics."""
    history = []
    while not loop.clock.done:
        history.append({name: float(value) for name, value in loop.iterate().items()})
    return history


def command(*words, cwd=ROOT, typed="", **variables):
    """Run `rlhf-lab` in a process of its own."""
    return subprocess.run(
        [PROGRAM, *map(str, words)],
        cwd=cwd,
        env=os.environ | variables,
        input=typed,
        capture_output=True,
        text=True,
        timeout=600,
    )


def only_loopback():
    """Put before a command. It gets its own process ids too, so that all it starts ends with it."""
    apart = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    apart += ["--map-root-user"] if os.geteuid() else []
    apart += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"]).returncode:
        pytest.skip("no network namespace can be made here")
    return apart


def sweep_words(folder, *overrides):
    return ["train", "-m", *quick(*toy(), *overrides), f"hydra.sweep.dir={folder}"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def public_data(name):
    """Skips the test unless this public file or data set is at hand."""
    if not (Path(os.environ.get("RLHF_LAB_DATA", "/nonexistent")) / name).exists():
        pytest.skip(f"{name} is not in RLHF_LAB_DATA")
    return name


def read_result(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((Path(folder) / "result.json").read_text(), parse_constant=refuse)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_rows(folder):
    return [json.loads(line) for line in (Path(folder) / "metrics.jsonl").read_text().splitlines()]


def replay_of(endings, capacity=1000):
    """A string for each env: '.' goes on, 'x' terminates, 't' truncates. Observations are ids."""
    terminated, truncated = (
        torch.tensor([[mark == kind for mark in env] for env in endings]).T for kind in "xt"
    )
    ids = torch.arange(terminated.numel()).view(terminated.shape)
    obs = ids[..., None].float()
    replay = ReplayBuffer(SPEC, len(endings), capacity, CPU)
    replay.add(
        Transitions(obs, torch.zeros_like(obs), obs + 0.5, obs * 0, terminated, truncated, ids)
    )
    return replay


def pairs_of(obs):
    """[B, 2, H] observations as pairs of segments."""
    obs = torch.as_tensor(obs).float()
    mask = torch.ones_like(obs, dtype=torch.bool)
    ids = torch.zeros(obs.shape[:2], dtype=torch.long)
    return Segments(obs[..., None], torch.zeros_like(obs)[..., None], mask, ids)


def labels_of(second, items=None, dtype=torch.float32):
    """Labels as the files have them: 0, 1, or 0.5 for a tie."""
    second = torch.as_tensor(second).to(dtype)
    count = len(second)
    items = pairs_of(torch.zeros(count, 2, 1)) if items is None else items
    target = torch.stack([1 - second, second], -1)[:, None]
    nobody = torch.zeros(count).long()
    return Labels(items, target, torch.ones(count, 1).bool(), nobody, nobody.bool())
