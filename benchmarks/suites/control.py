"""Small control tasks, each run a whole process. With no overrides it is the main job."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.processes import train
from benchmarks.store import Results
from benchmarks.suite import Case, markdown

PDEIL = "algo=ppo reward_model=pdeil reward_model.demonstrations=imitation_rollouts"

# Each case's overrides, and its number of seeds.
CASES = {
    "main": ("", 10),
    "main-tenfold-labels": ("labels.budget=10000", 1),
    "main-tenfold-steps": ("steps=640000", 1),
    "main-constant": ("reward_model=constant", 5),
    "main-coin": ("noise_model.rate=0.5", 5),
    "main-true": ("reward_model=env", 5),
    "main-bradley-terry": ("reward_model=bradley_terry", 5),
    "ppo": ("algo=ppo", 10),
    "sac": ("algo=sac", 5),
    "reacher": ("env=reacher labels.budget=2000", 5),
    "reacher-published": ("env=reacher labels.budget=2000 reward_model.threshold_alpha=0.5", 5),
    "pdeil-pendulum": (f"{PDEIL}/pendulum_0/final.npz", 5),
    "pdeil-pendulum-constant": ("algo=ppo reward_model=constant", 5),
    "pdeil-cartpole": (f"env=cartpole {PDEIL}/cartpole_0/final.npz", 5),
    "pdeil-cartpole-constant": ("env=cartpole algo=ppo reward_model=constant", 5),
}


def cases(results: Results) -> Iterator[Case]:
    for name, (overrides, seeds) in CASES.items():
        for seed in range(1, seeds + 1):
            yield Case(name, seed, partial(train, overrides))


def scores(results: Results) -> str:
    def cells(case: str) -> Iterator[object]:
        runs, found = results.of(case).values(), results.values(case, "score")
        yield from (case, len(found), f"{median(found):.4g} ({min(found):.4g} to {max(found):.4g})")
        for key in "reward_correlation", "noise_auroc", "cpu_seconds", "megabytes":
            known = [run[key] for run in runs if key in run]
            yield f"{median(known):.4g}" if known else ""

    header = ["Case", "Seeds", "Median score (range)", "Reward correlation", "Noise AUROC"]
    return markdown([*header, "CPU seconds", "MB"], ([*cells(case)] for case in results.cases))


TABLES = [scores]
