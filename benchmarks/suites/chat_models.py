"""Two updates of `env=chat` on the smallest instruct model of several families.

It shows that a run goes through and that its export is right, and nothing of quality.
The largest model takes 6 GB to download, and twice that in memory.
"""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import rlhf_lab
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from rlhf_lab.core.files import write_csv
from rlhf_lab.text import dpo_format, hub
from rlhf_lab.text.chat import as_messages, rendered, with_template
from rlhf_lab.tracking.metrics import read_metrics

MODELS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "ibm-granite/granite-4.0-350m",
    "ibm-granite/granite-3.1-1b-a400m-instruct",  # a mixture of experts
    "allenai/OLMo-2-0425-1B-Instruct",
)
ROWS = [
    {"prompt": f"When is bus {n}?", "chosen": f"At {n}.", "rejected": "Soon."} for n in range(5)
]
SETTINGS = """env=chat steps=2 algo.batch_size=1 env.samples=1 env.max_new_tokens=6 eval.times=0
    threads=1 device=cpu wandb.mode=disabled"""
QUESTION = "What is the capital of France?"


def measure(algo: str, model: str, seed: int) -> Measures:
    began = time.process_time()
    with TemporaryDirectory() as folder:
        write_csv(path := Path(folder, "votes.csv"), ROWS)
        own = (
            f"algo={algo} env.model={model} env.path={path} seed={seed} hydra.run.dir={folder}/run"
        )
        run = rlhf_lab.train([*SETTINGS.split(), *own.split()])
        losses = [row["algo/loss"] for row in read_metrics(run.folder / "metrics.jsonl")[1:]]
        found = _policy(run.folder) if algo == "dpo" else _reward(run.folder)
    return found | {"losses": losses, "cpu_seconds": round(time.process_time() - began)}


def _policy(run: Path) -> Measures:
    policy: Any = rlhf_lab.load_policy(run)
    tokenizer, sides = policy.tokenizer, partial(dpo_format.sides, policy.tokenizer, limit=512)
    opening = with_template(tokenizer, as_messages(QUESTION, "user"))
    reply = rendered(tokenizer, QUESTION, "Paris.").removeprefix(opening)
    once = sides(opening, [reply]) == sides(QUESTION, ["Paris."])
    return {"reply": policy.act(QUESTION, max_new_tokens=8), "markers_once": once}


def _reward(run: Path) -> Measures:
    """How far the score of a string, as GRPO tokenises it, is from ours."""
    folder = str(run / "model")
    tokens = hub.load_tokenizer(folder)([f"{QUESTION} Paris."], add_special_tokens=False)
    reward: Any = rlhf_lab.load_reward(run)
    theirs = hub.run_classifier(reward.model, tokens).item()
    return {"grpo_gap": abs(theirs - float(reward([QUESTION], [" Paris."])[0]))}


def cases(results: Results) -> Iterator[Case]:
    for algo, models in ("dpo", MODELS), ("reward", MODELS[:1]):
        for model in models:
            yield Case(f"{algo} {model}", 1, partial(measure, algo, model))


def runs(results: Results) -> str:
    rows = []
    for model in MODELS:
        for dpo in results.of(f"dpo {model}").values():
            losses = ", ".join(f"{loss:.3f}" for loss in dpo["losses"])
            rows.append([model, losses, dpo["reply"].replace("\n", " "), dpo["cpu_seconds"]])
    return markdown(["Model", "DPO's two losses", "The export's reply", "CPU seconds"], rows)


TABLES = [runs]
