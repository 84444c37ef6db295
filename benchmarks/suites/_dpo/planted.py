"""A task that a tiny transformer learns and the probe cannot: the better response starts with a
good word, and the worse has the same words with that one last."""

import tempfile
from typing import Any

import numpy as np
import torch
import transformers
import trl
from datasets import Dataset, disable_progress_bars
from tokenizers import Tokenizer, models, pre_tokenizers

from benchmarks.store import Measures
from benchmarks.suites._dpo.policy import QUIET
from rlhf_lab.integrations.trl import RobustDPOTrainer, RobustRewardTrainer

PAIRS, GOOD, OTHERS = 2000, [f"good{n}" for n in range(4)], [f"word{n}" for n in range(20)]
WORDS = ["[END]", "[PAD]", *GOOD, *OTHERS]


def measure(kind: str, rate: float, seed: int) -> Measures:
    disable_progress_bars()
    rng = np.random.default_rng(seed)
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"eos_token": "[END]", "pad_token": "[PAD]"}
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    shape = transformers.LlamaConfig(
        vocab_size=len(WORDS), num_hidden_layers=1, num_labels=1, **sizes
    )
    config, ours, network = {
        "DPO": (trl.DPOConfig, RobustDPOTrainer, transformers.LlamaForCausalLM),
        "reward": (
            trl.RewardConfig,
            RobustRewardTrainer,
            transformers.LlamaForSequenceClassification,
        ),
    }[kind]

    def model() -> torch.nn.Module:
        torch.manual_seed(seed)
        return network(shape)

    reference: dict[str, Any] = {"ref_model": model()} if kind == "DPO" else {}
    wrong, batches = rng.random(PAIRS) < rate, {"per_device_train_batch_size": 32}
    with tempfile.TemporaryDirectory() as folder:
        trainer = ours(
            model(),
            args=config(
                folder, num_train_epochs=1, learning_rate=3e-3, seed=seed, **QUIET | batches
            ),
            train_dataset=_pairs(wrong, rng),
            processing_class=transformers.PreTrainedTokenizerFast(
                tokenizer_object=words, **special
            ),
            **reference,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        scores = trainer.evaluate(_pairs(np.zeros(96, bool), rng))
    accuracy = scores["eval_rewards/accuracies" if kind == "DPO" else "eval_accuracy"]
    found = {"accuracy": accuracy, "rate": wrong.mean(), "estimate": trainer.noise_rate or 0}
    return {name: round(float(value), 4) for name, value in found.items()}


def _pairs(wrong: np.ndarray, rng: np.random.Generator) -> Dataset:
    rows = []
    for flip in wrong:
        good, (prompt, *rest) = rng.choice(GOOD), rng.choice(OTHERS, 4)
        sides = [" ".join(["", *words, ""]) for words in ([good, *rest], [*rest, good])]
        chosen, rejected = sides[::-1] if flip else sides
        rows.append({"prompt": str(prompt), "chosen": chosen, "rejected": rejected})
    return Dataset.from_list(rows)
