"""What `adaptive` adds to TRL's time and memory: SmolLM2-135M-Instruct with LoRA, on the CPU."""

import multiprocessing
import random
import resource
import tempfile
import time
from typing import Any

import torch
import trl
from datasets import Dataset, disable_progress_bars
from peft import LoraConfig
from transformers import PrinterCallback, TrainerCallback

from rlhf_lab.data.language.prompts import default_prompts
from rlhf_lab.integrations.trl import RobustDPOTrainer, RobustRewardTrainer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, BATCH, STEPS, WORDS = 2048, 4, 5, 12  # small steps, beside which a denoiser costs the most
TRAINERS = {
    "DPO": (trl.DPOConfig, "CAUSAL_LM", trl.DPOTrainer, RobustDPOTrainer),
    "reward": (trl.RewardConfig, "SEQ_CLS", trl.RewardTrainer, RobustRewardTrainer),
}


class Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.times.append(time.process_time())


def measure(kind: str, ours: bool) -> dict[str, float]:
    rng, words = random.Random(0), sorted({*" ".join(default_prompts()).split()})
    texts = [" " + " ".join(rng.choices(words, k=WORDS)) for _ in range(3 * ROWS)]
    columns = {name: texts[at::3] for at, name in enumerate(["prompt", "chosen", "rejected"])}
    config, task, *classes = TRAINERS[kind]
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
        started, watch = time.process_time(), Stopwatch()
        trainer: Any = classes[ours](
            MODEL,
            args=args,
            train_dataset=Dataset.from_dict(columns),
            peft_config=LoraConfig(task_type=task, target_modules="all-linear"),
            callbacks=[watch],
        )
        start = time.process_time() - started
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    started = time.process_time()
    for ids in torch.arange(ROWS).split(BATCH) if ours else []:  # with all of an epoch's refits
        trainer.reviewer.loss(ids, torch.randn(BATCH, requires_grad=True)).backward()
    reviews, step = time.process_time() - started, float(torch.tensor(watch.times).diff().median())
    return {
        "start, s": start,
        "step, s": step,
        "an epoch's reviews, s": reviews,
        "an epoch in all, s": start + reviews + step * ROWS / BATCH,
        "peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    disable_progress_bars()
    for kind in TRAINERS:
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            theirs, ours = (pool.apply(measure, (kind, own)) for own in (False, True))
        for name, value in theirs.items():
            ratio = f" ({ours[name] / value:.2f} times)" if value > 0.01 else ""
            print(f"{kind}, {name}: TRL {value:.2f}, adaptive {ours[name]:.2f}{ratio}", flush=True)
