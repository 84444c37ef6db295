"""One run: TRL's trainer or ours, on a seed's pairs from the pool."""

import tempfile
import time
from functools import cache
from statistics import mean
from typing import Any

import torch
from datasets import Dataset
from sklearn.metrics import roc_auc_score
from transformers import PrinterCallback
from trl import DPOConfig, DPOTrainer

from benchmarks import ROOT
from benchmarks.store import Measures
from benchmarks.suites._dpo.grid import KLS, NOISES, OURS, Run
from benchmarks.suites._dpo.policy import Frozen, Policy
from benchmarks.suites._dpo.pool import GROUP, GROUPS, Sampler, load_pool
from rlhf_lab.denoisers.rime import Rime
from rlhf_lab.denoisers.robust_losses import DrDPO, LabelSmoothing
from rlhf_lab.integrations.trl import RobustDPOTrainer

POOL = ROOT / "outputs/benchmarks/dpo_pool.pt"
TRAINING_GROUPS = 1024  # each gives six pairs; the other groups are for scoring
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RIVALS: dict[str, Any] = {"cdpo": LabelSmoothing, "dr_dpo": DrDPO, "rime": Rime}


class Prepared(DPOTrainer):
    """The rows come tokenised, with the reference's log-probabilities."""

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset

    _precompute_ref_logps = _prepare_dataset


class RobustPrepared(RobustDPOTrainer, Prepared): ...


@cache
def frozen() -> Frozen:
    POOL.parent.mkdir(parents=True, exist_ok=True)
    return Frozen(load_pool(POOL))


def draw(noise: str, seed: int) -> tuple[Dataset, torch.Tensor]:
    """The training set, and the completions that have no part in it."""
    pool, rng = frozen().pool, torch.Generator().manual_seed(seed)
    groups = torch.randperm(GROUPS, generator=rng)[:, None] * GROUP + torch.arange(GROUP)
    pairs = groups[:TRAINING_GROUPS, torch.combinations(torch.arange(GROUP))].flatten(0, 1)
    pairs = pairs[torch.randperm(len(pairs), generator=rng)]
    annotator = torch.arange(len(pairs)) % len(NOISES[noise])
    wrong = torch.rand(len(pairs), generator=rng) < torch.tensor(NOISES[noise])[annotator]
    first = (pool.score[pairs[:, 0]] >= pool.score[pairs[:, 1]]) != wrong
    chosen, rejected = pairs.where(first[:, None], pairs.flip(1)).T
    columns = {"prompt_ids": pool.prompt[chosen, None], "annotator": annotator, "wrong": wrong}
    for side, rows in ("chosen", chosen), ("rejected", rejected):
        columns |= {f"{side}_ids": pool.tokens[rows], f"ref_{side}_logps": 0.0 * rows}
    data = Dataset.from_dict({name: values.tolist() for name, values in columns.items()})
    return data, groups[TRAINING_GROUPS:].flatten()


def train(run: Run, data: Dataset) -> Any:
    settings: dict[str, Any] = {"learning_rate": run.learning_rate, "beta": run.beta}
    ours: dict[str, Any] = {}
    if run.method == "robust":
        settings |= {"loss_type": "robust", "label_smoothing": mean(NOISES[run.noise])}
    elif run.method in RIVALS:
        ours = {"denoiser": RIVALS[run.method](run.setting)}
    elif run.method in OURS:
        ours = {"denoiser": "adaptive", "encoder": ENCODER if "+" in run.method else None}
    torch.manual_seed(run.seed)
    policy = Policy(frozen())
    with tempfile.TemporaryDirectory() as folder:
        args = DPOConfig(
            folder,
            **settings,
            seed=run.seed,
            per_device_train_batch_size=32,
            num_train_epochs=1,
            precompute_ref_log_probs=True,
            activation_checkpointing=False,
            bf16=False,
            use_cpu=True,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        trainer = (RobustPrepared if ours else Prepared)(
            policy, None, args, None, data, None, frozen().tokenizer, **ours
        )
        del policy.forward  # TRL has put in its own, which would multiply by the whole head
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return trainer


def measure(run: Run) -> Measures:
    data, held_out = draw(run.noise, run.seed)
    started, wrong = time.process_time(), data["wrong"][:]
    trainer = train(run, data)
    gains, scales = trainer.model.gains(held_out, KLS)
    chances = getattr(trainer, "p_wrong", None)
    figures = {f"gain_at_{kl}": gain for kl, gain in zip(KLS, gains, strict=True)} | {
        "scale": scales[0],
        "true_rate": mean(wrong),
        "noise_rate": getattr(trainer, "noise_rate", None),
        "auroc": None if chances is None or not any(wrong) else roc_auc_score(wrong, chances),
        "cpu_seconds": round(time.process_time() - started),
    }
    settings = {"learning_rate": run.learning_rate, "beta": run.beta, "setting": run.setting}
    return settings | {name: round(each, 4) for name, each in figures.items() if each is not None}


def sample(run: Run, scale: float, groups: int = 512) -> Measures:
    """Checks the importance sampling: the whole tuned model writes, and the judge scores that."""
    pool, sampler = frozen().pool, Sampler()
    policy, scores = train(run, draw(run.noise, run.seed)[0]).model, []

    def adapt(states: torch.Tensor) -> torch.Tensor:
        return states + scale * policy.codes(states) @ policy.up.T

    torch.manual_seed(0)
    for prompts in pool.prompt[::GROUP][:groups].split(64):
        tokens, _ = sampler.sample(prompts, pool.vocabulary, adapt)
        scores.append(sampler.score(sampler.tokenizer.batch_decode(pool.vocabulary[tokens])))
    gains = torch.cat(scores).sigmoid() - pool.score.sigmoid().mean()
    error = gains.view(-1, GROUP).mean(1).std() / groups**0.5
    return {"gain": round(float(gains.mean()), 3), "error": round(float(error), 3)}
