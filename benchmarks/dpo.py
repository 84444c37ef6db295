"""Robust DPO on sentiment preferences between distilgpt2's own completions. See docs/trl.md.

python benchmarks/dpo.py            # runs what benchmarks/dpo.csv lacks, and prints the table
python benchmarks/dpo.py --sample   # checks the importance sampling against fresh samples
"""

import argparse
import csv
import tempfile
import time
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from dpo_policy import Frozen, Policy
from dpo_pool import GROUP, GROUPS, Sampler, load_pool
from sklearn.metrics import roc_auc_score
from transformers import PrinterCallback
from trl import DPOConfig, DPOTrainer

from rlhf_lab.core.files import write_csv
from rlhf_lab.denoisers.rime import Rime
from rlhf_lab.denoisers.robust_losses import DrDPO, LabelSmoothing
from rlhf_lab.integrations.trl import RobustDPOTrainer

ROOT = Path(__file__).resolve().parent.parent
TUNING_SEED, SEEDS = 100, (1, 2, 3)
KLS = 0.5, 1.0  # nats for a completion; tuning looks at the first
TRAINING_GROUPS = 1024  # each gives six pairs; the other groups are for scoring
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
NOISES = {"clean": [0.0], "flip": [0.3], "crowd": [0.05, 0.1, 0.1, 0.2, 0.2, 0.3, 0.5, 0.9]}
LEARNING_RATES, BETAS = (2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3), (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
RIVALS: dict[str, tuple[Any, tuple[float, ...]]] = {  # each with the values of its own setting
    "cdpo": (LabelSmoothing, (0.1, 0.2, 0.3)),
    "dr_dpo": (DrDPO, (0.3, 1.0, 3.0)),
    "rime": (Rime, (0.5, 1.5, 4.0)),
}
OURS = "adaptive", "adaptive+encoder"
CASES = [
    (noise, method)
    for method in ("dpo", "adaptive", "robust", "adaptive+encoder", *RIVALS)
    for noise in NOISES
    if noise != "clean" or method in ("dpo", *OURS)
]


class Run(NamedTuple):
    noise: str
    method: str
    learning_rate: float
    beta: float
    setting: float
    seed: int


class Prepared(DPOTrainer):
    """The rows come tokenised, with the reference's log-probabilities."""

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset

    _precompute_ref_logps = _prepare_dataset


class RobustPrepared(RobustDPOTrainer, Prepared): ...


class Benchmark:
    def __init__(self, table: Path, pool: Path) -> None:
        self.table, self.pool = table, pool
        self.rows = list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []

    @cached_property
    def frozen(self) -> Frozen:
        self.pool.parent.mkdir(parents=True, exist_ok=True)
        return Frozen(load_pool(self.pool))

    def draw(self, noise: str, seed: int) -> tuple[Dataset, torch.Tensor]:
        """The training set, and the completions that have no part in it."""
        pool, rng = self.frozen.pool, torch.Generator().manual_seed(seed)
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

    def train(self, run: Run, data: Dataset) -> Any:
        settings: dict[str, Any] = {"learning_rate": run.learning_rate, "beta": run.beta}
        ours: dict[str, Any] = {}
        if run.method == "robust":
            settings |= {"loss_type": "robust", "label_smoothing": mean(NOISES[run.noise])}
        elif run.method in RIVALS:
            ours = {"denoiser": RIVALS[run.method][0](run.setting)}
        elif run.method in OURS:
            ours = {"denoiser": "adaptive", "encoder": ENCODER if "+" in run.method else None}
        torch.manual_seed(run.seed)
        policy = Policy(self.frozen)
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
                policy, None, args, None, data, None, self.frozen.tokenizer, **ours
            )
            del policy.forward  # TRL has put in its own, which would multiply by the whole head
            trainer.remove_callback(PrinterCallback)
            trainer.train()
        return trainer

    def result(self, run: Run) -> dict[str, str]:
        key = {name: str(value) for name, value in run._asdict().items()}
        if found := [row for row in self.rows if key.items() <= row.items()]:
            return found[0]
        data, held_out = self.draw(run.noise, run.seed)
        started, wrong = time.process_time(), data["wrong"][:]
        trainer = self.train(run, data)
        gains, scales = trainer.model.gains(held_out, KLS)
        chances = getattr(trainer, "p_wrong", None)
        figures = {f"gain_at_{kl}": gain for kl, gain in zip(KLS, gains, strict=True)} | {
            "scale": scales[0],
            "true_rate": mean(wrong),
            "noise_rate": getattr(trainer, "noise_rate", None),
            "auroc": None if chances is None or not any(wrong) else roc_auc_score(wrong, chances),
            "cpu_seconds": round(time.process_time() - started),
        }
        self.rows.append(key | {k: "" if v is None else f"{v:.4g}" for k, v in figures.items()})
        write_csv(self.table, self.rows)
        return self.rows[-1]

    def tuned(self, noise: str, method: str) -> Run:
        """Along each setting in turn, it moves for as long as that helps.

        A crowd is 29% flips to a rival, which cannot tell annotators apart, so all use the settings
        for flips. The encoder gets those of `adaptive` without it.
        """
        if noise == "crowd" or "+" in method:
            like = self.tuned(noise.replace("crowd", "flip"), method.split("+")[0])
            return like._replace(noise=noise, method=method)
        own = RIVALS[method][1] if method in RIVALS else (0.0,)
        beta = 0.3 if noise == "clean" or method in OURS else 0.1
        best = Run(noise, method, 1e-3, beta, own[len(own) // 2], TUNING_SEED)
        for name, values in ("beta", BETAS), ("learning_rate", LEARNING_RATES), ("setting", own):
            while True:
                at = values.index(getattr(best, name))
                near = [best._replace(**{name: x}) for x in values[max(0, at - 1) : at + 2]]  # type: ignore[arg-type]
                old, best = (
                    best,
                    max(near, key=lambda r: float(self.result(r)[f"gain_at_{KLS[0]}"])),
                )
                if best == old:
                    break
        return best

    def report(self) -> None:
        means: dict[tuple[str, str, float], float] = {}
        for noise, method in CASES:
            best = self.tuned(noise, method)
            rows = [self.result(best._replace(seed=seed)) for seed in SEEDS]
            print(f"{noise} {method}: lr {best.learning_rate}, beta {best.beta}, {best.setting}")
            for kl in KLS:
                gains = [float(row[f"gain_at_{kl}"]) for row in rows]
                own = means[noise, method, kl] = mean(gains)
                clean, plain = means["clean", "dpo", kl], means[noise, "dpo", kl]
                share = own / clean - 1 if noise == "clean" else (own - plain) / (clean - plain)
                what = "beside DPO" if noise == "clean" else "of the gap"
                print(f"  KL {kl}: {own:.3f}, {share:+.1%} {what}; by seed {gains}")
            for name in "true_rate", "noise_rate", "auroc":
                if rows[0][name]:
                    print(f"  {name}: {', '.join(row[name] for row in rows)}", flush=True)

    def sample(self, noise: str, method: str, groups: int = 512) -> None:
        """Samples from the whole tuned model, and has the judge score that."""
        run, pool = self.tuned(noise, method)._replace(seed=SEEDS[0]), self.frozen.pool
        row, sampler = self.result(run), Sampler()
        policy, scores = self.train(run, self.draw(noise, run.seed)[0]).model, []

        def adapt(states: torch.Tensor) -> torch.Tensor:
            return states + float(row["scale"]) * policy.codes(states) @ policy.up.T

        torch.manual_seed(0)
        for prompts in pool.prompt[::GROUP][:groups].split(64):
            tokens, _ = sampler.sample(prompts, pool.vocabulary, adapt)
            scores.append(sampler.score(sampler.tokenizer.batch_decode(pool.vocabulary[tokens])))
        gains = torch.cat(scores).sigmoid() - pool.score.sigmoid().mean()
        error = gains.view(-1, GROUP).mean(1).std() / groups**0.5
        print(f"{run}: {gains.mean():.3f} ± {error:.3f}, for {row[f'gain_at_{KLS[0]}']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=ROOT / "benchmarks/dpo.csv")
    parser.add_argument("--pool", type=Path, default=ROOT / "outputs/benchmarks/dpo_pool.pt")
    parser.add_argument("--sample", action="store_true")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.table, arguments.pool)
    if arguments.sample:
        benchmark.sample("flip", "dpo")
        benchmark.sample("flip", "adaptive")
    else:
        benchmark.report()
