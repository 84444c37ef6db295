"""`make gpu-check`: proves the GPU path, with no network, and writes outputs/gpu-check.json.

With no GPU it rehearses the same steps on the CPU, some of them smaller.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import torch

import rlhf_lab
from benchmarks import ROOT
from benchmarks.libraries import Ours
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_bytes
from rlhf_lab.engine.hardware import computing, pick_device

SECONDS = 580  # on a GPU, for all the steps together
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}
# The paper's networks and batches, with the first labels and updates brought forward.
WALKER = (
    "experiment=rime_walker reward_model.warm_start=false reward_model.explore=false "
    "algo.learning_starts=200 labels.wait_steps=200 reward_model.trainer.max_updates=2"
)
CAPTURED = {"ppo": "algo=ppo reward_model=env", "main job": "", "rime_walker": WALKER}
Results = dict[str, Any]  # of a step. It has "passed"


def main_job(device: str, scratch: Path) -> Results:
    words = ["seed=1", f"device={device}", "wandb.mode=disabled", f"hydra.run.dir={scratch}"]
    run = rlhf_lab.train(words)
    learned = run.score > run.initial_score + 500 and run.reward_correlation > 0.8
    kept = "device", "seconds", "initial_score", "score", "reward_correlation"
    return {"passed": learned and run.device.startswith(device)} | {key: run[key] for key in kept}


def rime_walker(device: str, scratch: Path) -> Results:
    found = _updates(WALKER, device)
    return {"passed": all(map(math.isfinite, found["losses"].values()))} | found


def tiny_dpo(device: str, scratch: Path) -> Results:
    from tests.trl_task import preferences, trainer

    dpo = trainer("dpo", preferences(160, rates=[0.1]), scratch, {"use_cpu": device == "cpu"})
    dpo.train()
    losses = [row["loss"] for row in dpo.state.log_history if "loss" in row]
    first, last, used = sum(losses[:5]) / 5, sum(losses[-5:]) / 5, dpo.model.device.type
    return {"passed": last < first and used == device, "device": used, "losses": [first, last]}


def chat(device: str, scratch: Path) -> Results:
    """A tiny chat model is tuned by DPO, with adapters, in float32 and in bfloat16."""
    from tests import chat_task

    words = [word for word in chat_task.build(scratch) if not word.startswith("device=")]
    results: Results = {"passed": True}
    for half in False, True:
        own = [f"bfloat16={half}", f"device={device}", f"hydra.run.dir={scratch / str(half)}"]
        run = rlhf_lab.train([*words, "algo.epochs=2", "wandb.mode=disabled", *own])
        results["passed"] &= run.score > 0.7 and run.device.startswith(device)
        results[f"bfloat16={half}"] = {"score": run.score, "device": run.device}
    return results


def audit_and_judge(device: str, scratch: Path) -> Results:
    """An audit with a local judge must find on this device what it finds on the CPU."""
    from tests import tiny, trl_task
    from tests.preferences import text_rows

    models, rates = tiny.build(scratch), dict[str, float]()
    for part in trl_task.model("reward"), tiny._tokenizer():
        part.save_pretrained(scratch / "scorer")
    for own in device, "cpu":
        # Each has a cache of its own, or the second would only read the first's features.
        os.environ["RLHF_LAB_CACHE"] = str(scratch / f"cache-{len(rates)}")
        encoder, judge = str(models / "encoder"), str(scratch / "scorer")
        found = rlhf_lab.audit(text_rows(200)[0], device=own, encoder=encoder, judge=judge)
        rates[f"{len(rates) + 1}: {own}"] = found.noise_rate
    first, second = rates.values()
    return {"passed": math.isclose(first, second, abs_tol=0.02), "noise rates": rates}


def captured_updates(device: str, scratch: Path) -> Results:
    """A CPU takes half a minute to compile each update, so it tries only the first."""
    results: Results = {"passed": True}
    for name in CAPTURED if device == "cuda" else ["ppo"]:
        eager = _updates(CAPTURED[name], device)
        captured = _updates(f"{CAPTURED[name]} compile=true", device)
        pairs = ((loss, captured["losses"][key]) for key, loss in eager["losses"].items())
        results["passed"] &= all(math.isclose(*pair, rel_tol=0.05, abs_tol=2e-3) for pair in pairs)
        gains = {
            key: ms / captured["milliseconds"][key] for key, ms in eager["milliseconds"].items()
        }
        results[name] = {"eager": eager, "captured": captured, "times as fast": gains}
    skipped = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    return results | {"passed": results["passed"] and not skipped, "not CUDA graphs": skipped}


def cuda_tests(device: str, scratch: Path) -> Results:
    files = [path for path in ROOT.glob("tests/**/test_*.py") if "mark.cuda" in path.read_text()]
    options = ["-q", "-m", "cuda", f"--junitxml={scratch / 'tests.xml'}"]
    options += ["-n", "auto", "--maxprocesses", "4"] if device == "cuda" else []
    hidden = {} if device == "cuda" else {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *files], env=os.environ | hidden
    )
    cases = ElementTree.parse(scratch / "tests.xml").findall(".//testcase")
    skipped = sum(case.find("skipped") is not None for case in cases)
    failed = {
        case.get("name"): problem.get("message")
        for case in cases
        for problem in [*case.findall("failure"), *case.findall("error")]
    }
    passed = not done.returncode and (device == "cpu" or not skipped)
    return {"passed": passed, "tests": len(cases), "skipped": skipped, "failed": failed}


def _updates(overrides: str, device: str) -> Results:
    """The first losses, and then the time of an iteration's updates and of a round of fitting."""
    loop: Any = Ours(compose_request([*overrides.split(), f"device={device}"]).config).loop
    work = {"algo": lambda: loop.algo.update(loop.replay, loop.reward_model, loop.clock)}
    if loop.learner:
        work["reward"] = lambda: loop.learner.trainer.fit(loop.labels())
    metrics: dict[str, Any] = {}
    with computing(loop.settings), closing(loop.env):
        while "algo/critic_loss" not in metrics or (loop.learner and "reward/loss" not in metrics):
            metrics |= loop.iterate()
        losses = {name: float(value) for name, value in metrics.items() if name.endswith("loss")}
        times = {name: _milliseconds(call, device) for name, call in work.items()}
    return {"losses": losses, "milliseconds": times}


def _milliseconds(call: Callable[[], Any], device: str) -> float:
    """The least of several, since a CUDA graph's first calls only record it."""
    times = []
    for _ in range(10 if device == "cuda" else 1):
        began = time.perf_counter()
        call()
        torch.get_device_module(device).synchronize()
        times.append(1000 * (time.perf_counter() - began))
    return min(times)


IN_ORDER = main_job, rime_walker, tiny_dpo, chat, audit_and_judge, cuda_tests, captured_updates
STEPS = {step.__name__: step for step in IN_ORDER}


def run_apart(step: str, device: str, seconds: float | None) -> Results:
    """In a process of its own, since a CUDA error spoils all that follows it in one."""
    variables = os.environ | OFFLINE | {"PYTHONPATH": str(ROOT)}
    # A Hugging Face trainer would split its batches over every GPU that it can see.
    variables["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    with TemporaryDirectory() as scratch:
        words = [sys.executable, "-m", "benchmarks.gpu_check", "--device", device]
        words += ["--step", step, "--out", scratch]
        began, log = time.monotonic(), Path(scratch, "log")
        try:
            with log.open("wb") as file:
                subprocess.run(
                    words, cwd=ROOT, env=variables, stdout=file, stderr=file, timeout=seconds
                )
            results = json.loads(Path(scratch, "results.json").read_text())
        except subprocess.TimeoutExpired:
            results = {"passed": False, "error": "It ran out of time."}
        except FileNotFoundError:
            results = {"passed": False, "error": "It crashed."}
        if not results["passed"]:
            results["output"] = log.read_text(errors="replace").splitlines()[-40:]
    return results | {"step seconds": round(time.monotonic() - began, 1)}


def check(device: str, path: Path) -> bool:
    gpu = torch.cuda.get_device_name() if device == "cuda" else None
    report: Results = {"gpu": gpu, "torch": torch.__version__, "cuda": torch.version.cuda}
    print(f"Checking on {gpu}." if gpu else "Rehearsing on the CPU, which proves nothing of a GPU.")
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + SECONDS
    for step in STEPS:
        results = run_apart(step, device, max(deadline - time.monotonic(), 1) if gpu else None)
        verdict = "passed" if results["passed"] else "FAILED"
        print(f"  {step}: {verdict} in {results['step seconds']:.0f} s", flush=True)
        report[step] = results
        write_bytes(path, json.dumps(report, indent=2).encode())
    print(f"The results are in {path}")
    return all(report[step]["passed"] for step in STEPS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--out", type=Path, default=ROOT / "outputs/gpu-check.json")
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step:
        found = STEPS[arguments.step](arguments.device, arguments.out / "work")
        (arguments.out / "results.json").write_text(json.dumps(found))
    else:
        try:
            sys.exit(not check(pick_device(arguments.device).type, arguments.out))
        except LabError as error:
            sys.exit(f"Error: {error}")
