"""What `adaptive` adds to TRL's time and memory: SmolLM2-135M-Instruct with LoRA, on the CPU."""

import random
import resource
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import torch

from benchmarks.libraries import on_one_core
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from rlhf_lab.data.language.prompts import default_prompts

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, BATCH, STEPS, WORDS = 2048, 4, 5, 12  # small steps, beside which a denoiser costs the most


def measure(kind: str, ours: bool, seed: int) -> Measures:
    import trl
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import PrinterCallback, TrainerCallback

    from rlhf_lab.integrations.trl import RobustDPOTrainer, RobustRewardTrainer

    class Stopwatch(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            times.append(time.process_time())

    times: list[float] = []
    rng, words = random.Random(seed), sorted({*" ".join(default_prompts()).split()})
    texts = [" " + " ".join(rng.choices(words, k=WORDS)) for _ in range(3 * ROWS)]
    columns = {name: texts[at::3] for at, name in enumerate(["prompt", "chosen", "rejected"])}
    config, task, *classes = {
        "DPO": (trl.DPOConfig, "CAUSAL_LM", trl.DPOTrainer, RobustDPOTrainer),
        "reward": (trl.RewardConfig, "SEQ_CLS", trl.RewardTrainer, RobustRewardTrainer),
    }[kind]
    with tempfile.TemporaryDirectory() as folder:
        args = config(
            folder,
            per_device_train_batch_size=BATCH,
            max_steps=STEPS,
            model_init_kwargs={"dtype": "bfloat16"},
            activation_checkpointing=False,
            use_cpu=True,
            save_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        started = time.process_time()
        trainer: Any = classes[ours](
            MODEL,
            args=args,
            train_dataset=Dataset.from_dict(columns),
            peft_config=LoraConfig(task_type=task, target_modules="all-linear"),
            callbacks=[Stopwatch()],
        )
        start = time.process_time() - started
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    started = time.process_time()
    for ids in torch.arange(ROWS).split(BATCH) if ours else []:  # with all of an epoch's refits
        trainer.reviewer.loss(ids, torch.randn(BATCH, requires_grad=True)).backward()
    reviews, step = time.process_time() - started, float(torch.tensor(times).diff().median())
    seconds = {"start": start, "step": step, "reviews": reviews}
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {name: round(each, 2) for name, each in seconds.items()} | {"megabytes": megabytes}


def apart(kind: str, ours: bool, seed: int) -> Measures:
    with on_one_core() as process:
        return process.submit(measure, kind, ours, seed).result()


def cases(results: Results) -> Iterator[Case]:
    for kind, ours in product(["DPO", "reward"], [False, True]):
        yield Case(f"{kind}, {'adaptive' if ours else 'TRL'}", 0, partial(apart, kind, ours))


def cost(results: Results) -> str:
    runs = {case: results.one(case, 0) for case in results.cases}
    rows = ([case, run["start"], run["step"], run["megabytes"]] for case, run in runs.items())
    return markdown(["Trainer", "Start-up", "A step", "Peak MB"], rows)


TABLES = [cost]
