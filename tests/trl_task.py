"""A tiny task for TRL's trainers: the response with more praise in it is the better one."""

import random

import torch
import transformers
import trl
from datasets import Dataset

from rlhf_lab.integrations.trl import RobustDPOTrainer, RobustRewardTrainer
from tests.tiny import FILLERS, NOUNS, PRAISE, WORDS, _tokenizer

OURS = {"dpo": RobustDPOTrainer, "reward": RobustRewardTrainer}
THEIRS = {"dpo": trl.DPOTrainer, "reward": trl.RewardTrainer}


def preferences(count, rates=(0.0,), seed=0):
    """Annotators with these error rates take turns. The column `wrong` is the truth."""
    rng, rows = random.Random(seed), []
    for row in range(count):
        praise = sorted(rng.sample(range(5), 2), reverse=True)
        sides = [rng.choices(PRAISE, k=n) + rng.choices(FILLERS, k=4 - n) for n in praise]
        sides = [" " + " ".join(rng.sample(words, 4)) for words in sides]
        wrong = rng.random() < rates[row % len(rates)]
        chosen, rejected = sides[::-1] if wrong else sides
        texts = {"prompt": rng.choice(NOUNS), "chosen": chosen, "rejected": rejected}
        rows.append(texts | {"annotator": f"person {row % len(rates)}", "wrong": wrong})
    return Dataset.from_list(rows)


def model(kind):
    config = transformers.LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_labels=1,
        pad_token_id=0,
        eos_token_id=3,
    )
    torch.manual_seed(0)
    if kind == "dpo":
        return transformers.LlamaForCausalLM(config)
    return transformers.LlamaForSequenceClassification(config)


def trainer(kind, data, folder, settings=None, classes=OURS, **more):
    defaults = {
        "per_device_train_batch_size": 8,
        "learning_rate": 1e-2,
        "num_train_epochs": 1,
        "logging_steps": 1,
        "save_strategy": "no",
        "use_cpu": True,
        "bf16": False,
        "activation_checkpointing": False,
        "disable_tqdm": True,
        "report_to": "none",
    }
    config = trl.DPOConfig if kind == "dpo" else trl.RewardConfig
    if kind == "dpo" and "peft_config" not in more:
        more["ref_model"] = model(kind)
    args = config(str(folder), **defaults | (settings or {}))
    return classes[kind](
        model(kind), args=args, train_dataset=data, processing_class=_tokenizer(), **more
    )


def logged(trainer, key="loss"):
    return [line[key] for line in trainer.state.log_history if key in line]
