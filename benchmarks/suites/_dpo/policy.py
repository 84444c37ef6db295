"""A policy for TRL's DPO trainer whose log-ratio to its reference is linear in frozen features."""

import gc
import tempfile
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from datasets import Dataset, disable_progress_bars
from torch import Tensor, nn
from transformers import GPT2Config, GPT2LMHeadModel, PrinterCallback
from trl import DPOConfig, DPOTrainer
from trl.trainer.utils import FusedCausalLMOutput

from benchmarks.suites._dpo.sets import Pairs, encoder
from rlhf_lab.engine.hardware import keep_freed_memory
from rlhf_lab.integrations.trl import RobustDPOTrainer
from rlhf_lab.integrations.trl.prepared import prepared

QUIET: dict[str, Any] = {
    "activation_checkpointing": False,
    "bf16": False,
    "use_cpu": True,
    "save_strategy": "no",
    "logging_strategy": "no",
    "disable_tqdm": True,
    "report_to": "none",
}
LEARNER = {"optim": "sgd", "learning_rate": 1.0, "beta": 1.0, "per_device_train_batch_size": 64}


class Policy(GPT2LMHeadModel):
    """Its input is the number of a side. The probe reads the encoder's own token embeddings."""

    def __init__(self, pairs: Pairs) -> None:
        sizes = {"vocab_size": 1, "n_layer": 0, "n_positions": 1, "n_embd": 1}
        super().__init__(GPT2Config(**sizes, bos_token_id=None, eos_token_id=None))
        self.requires_grad_(False).pairs = pairs
        self.head = nn.Parameter(torch.zeros(pairs.features.shape[1]))

    def get_input_embeddings(self) -> Any:
        return SimpleNamespace(weight=encoder().model.get_input_embeddings().weight)

    def forward(self, input_ids: Tensor, **_: Any) -> FusedCausalLMOutput:
        ratios = self.pairs.features[input_ids[:, 1:]] @ self.head
        unused = torch.zeros_like(ratios)  # TRL only logs these
        return FusedCausalLMOutput(
            log_probs=ratios, entropy=unused, mean_logits=unused, is_top1=unused.bool()
        )


class Plain(DPOTrainer):
    """TRL's trainer, with the tokens looked up."""

    def __init__(self, policy: Policy, **more: Any) -> None:
        self.pairs = policy.pairs
        super().__init__(policy, data_collator=_collate, **more)

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        pairs, columns = self.pairs, prepared(dataset).rows.to_dict()
        prompts = columns.pop("prompt")
        for name in "chosen", "rejected":
            sides = [pairs.places[texts] for texts in zip(prompts, columns.pop(name), strict=True)]
            columns |= {f"{name}_side": sides, f"{name}_ids": [pairs.tokens[at] for at in sides]}
        return Dataset.from_dict(columns | {"prompt_ids": pairs.file.parts[sides, :1].tolist()})

    def _precompute_ref_logps(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset

    def _set_signature_columns_if_needed(self) -> None:
        self._signature_columns = ["chosen_side", "rejected_side"]


class Ours(RobustDPOTrainer, Plain):
    def _prepare_dataset(self, *args: Any) -> Dataset:
        """Marks the checks as the random sample that they are, as an audit's folder would."""
        dataset = super()._prepare_dataset(*args)
        if self._audit:
            checks, table = self._audit
            self._audit = checks.as_if_random(table.counted.tally.sum(1) > 0), table
        return dataset


def trainer(pairs: Pairs, data: Dataset, settings: dict[str, Any], **ours: Any) -> Any:
    """Ours if it is given any of our arguments, and otherwise TRL's."""
    disable_progress_bars()
    keep_freed_memory()
    gc.collect()
    gc.freeze()  # or a third of the time goes to accelerate's collections
    folder, policy = tempfile.TemporaryDirectory(), Policy(pairs)
    fixed = {"precompute_ref_log_probs": True, "max_length": None}
    args = DPOConfig(folder.name, **QUIET | LEARNER | fixed | settings)
    made: Any = (Ours if ours else Plain)(
        policy, args=args, train_dataset=data, processing_class=encoder().tokenizer, **ours
    )
    del policy.forward  # TRL has put in its own, which would multiply by a language model's head
    made.remove_callback(PrinterCallback)
    made.folder = folder  # which goes when the trainer does
    return made


def prefers_b(made: Any, votes: np.ndarray) -> np.ndarray:
    pairs = made.model.pairs
    return (
        np.diff((pairs.features @ made.model.head.detach()).numpy()[pairs.sides[votes]])[:, 0] > 0
    )


def _collate(rows: list[dict[str, Any]]) -> dict[str, Tensor]:
    ids = torch.tensor(
        [[0, row[name]] for name in ("chosen_side", "rejected_side") for row in rows]
    )
    masks = {"attention_mask": torch.ones_like(ids), "completion_mask": 0 * ids + torch.arange(2)}
    references = {f"ref_{name}_logps": torch.zeros(len(rows)) for name in ("chosen", "rejected")}
    return {"input_ids": ids} | masks | references
