"""The tasks of RIME's and PEBBLE's papers, with 30% flips. A run takes 3 to 20 minutes."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from benchmarks.processes import train
from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from rlhf_lab.reports.figures import BLUE, RED, new_grid, png

TASKS = {
    "walker-walk": "env=dmc env.id=walker-walk algo=sac labels.budget=1000",
    "cheetah-run": "env=dmc env.id=cheetah-run algo=sac labels.budget=1000",
    "button-press": "env=metaworld env.id=button-press algo=sac labels.budget=4000",
    "sweep-into": "env=metaworld env.id=sweep-into algo=sac labels.budget=20000",
}
COMMON = "noise_model.rate=0.3 eval.episodes=50 eval.times=1 compile=true wandb.mode=disabled"

# The rivals' published reward network, training and queries, as in conf/experiment, with two
# departures. Its inputs stay standardised, which helps RIME on Walker. And it computes in
# bfloat16, because float32 takes over twice as long.
NETWORK = (
    "reward_net=mlp reward_model.net.hidden=[256,256,256] reward_model.net.tanh_output=true"
    " reward_model.trainer.lr=3e-4 reward_model.trainer.weight_decay=0"
    " reward_model.trainer.penalty=0 reward_model.convexity=0"
    " reward_model.explore_steps=10000 +reward_model.net.bfloat16=true"
)
QUERIES = (
    "env.segment_steps=50 labels.rounds=10 labels.spread=0.5 labels.candidates=10"
    " labels.history=100000 sampler=disagreement"
)
# Five updates on a SAC batch for each SAC update, as published: here there are 750 of those.
WARM_START = (
    "reward_model.warm_start=true reward_model.warm_start_updates=3750"
    " reward_model.warm_start_batch_size=128"
)
RIME = f"reward_model=rime reward_model.threshold_alpha=0.5 {NETWORK} {WARM_START}"
METHODS = {
    "env": "reward_model=env",
    "adaptive": "reward_model=adaptive",
    "rime": f"{RIME} {QUERIES}",
    "rime-our-queries": RIME,
    "rime-raw-inputs": f"{RIME} {QUERIES} reward_model.net.normalise=false",
    "pebble": f"reward_model=pebble {NETWORK} {QUERIES}",
}
RIVALS = "rime", "rime-our-queries", "rime-raw-inputs", "pebble"

# How many seeds each method gets, from 1 up. Tuning used 100 and above.
MAIN = dict.fromkeys(["env", "adaptive", "rime", "rime-our-queries", "pebble"], 5)
HELD_OUT = {"env": 3, "adaptive": 3}
SEEDS = {
    "walker-walk": MAIN | {"adaptive": 10, "rime-raw-inputs": 1},
    "cheetah-run": MAIN | {"rime-raw-inputs": 1},
    "button-press": MAIN,
    "sweep-into": HELD_OUT,
}
# Quoted from Cheng et al. (2024), at 30% flips: Walker's return, and button-press's success rate.
PUBLISHED: dict[str, dict[str, float]] = {
    "walker-walk": {"rime": 741, "pebble": 431},
    "button-press": {"rime": 0.80, "pebble": 0.22},
}
NAMES = {
    "env": "true reward",
    "rime-our-queries": "rime, our queries",
    "rime-raw-inputs": "rime, raw inputs",
}


def overrides(task: str, method: str) -> str:
    words = [TASKS[task], METHODS[method], COMMON]
    if method in RIVALS:
        most, least, decay = (10, 7, 600) if "metaworld" in TASKS[task] else (50, 17, 60)
        words.append(f"reward_model.trainer.max_epochs={most}")
        if method != "pebble":
            words.append(f"reward_model.trainer.min_epochs={least}")
            words.append(f"reward_model.denoiser.threshold_decay_epochs={decay}")
    return " ".join(words)


def cases(results: Results) -> Iterator[Case]:
    """Seed by seed, so that a benchmark that is cut short still covers every task."""
    every = (
        Case(f"{task}/{method}", seed, partial(train, overrides(task, method)))
        for task, methods in SEEDS.items()
        for method, count in methods.items()
        for seed in range(1, count + 1)
    )
    yield from sorted(every, key=lambda case: case.seed)


def _scores(results: Results, task: str, method: str) -> list[float]:
    runs = results.of(f"{task}/{method}").values()
    return [run["success_rate" if "success_rate" in run else "score"] for run in runs]


def _labels(results: Results, task: str) -> int | None:
    runs = (run for method in SEEDS[task] for run in results.of(f"{task}/{method}").values())
    return next((run["labels"] for run in runs if "labels" in run), None)


def scores(results: Results) -> str:
    """Each cell has the mean and the number of seeds."""

    def cell(task: str, method: str) -> str:
        form = "{:.0%} ({})" if "metaworld" in TASKS[task] else "{:,.0f} ({})"
        found = _scores(results, task, method)
        return form.format(fmean(found), len(found)) if found else ""

    shown = [method for method in METHODS if method != "rime-raw-inputs"]  # it has one seed
    rows = (
        [task, f"{labels:,}", *(cell(task, method) for method in shown)]
        for task in SEEDS
        if (labels := _labels(results, task))
    )
    return markdown(["Task", "Labels", *(NAMES.get(method, method) for method in shown)], rows)


def by_seed(results: Results) -> str:
    rows = (
        [
            f"{task}/{method}",
            "; ".join(f"{score:.4g}" for score in found),
            f"{fmean(results.values(f'{task}/{method}', 'cpu_seconds')) / 60:.1f}",
        ]
        for task, methods in SEEDS.items()
        for method in methods
        if (found := _scores(results, task, method))
    )
    return markdown(["Case", "By seed", "CPU minutes"], rows)


def papers(results: Results) -> bytes:
    """A panel for each task on which a reward was learned, with a dot for each run."""
    tasks = [task for task in SEEDS if _labels(results, task)]
    most_bars = max(len(SEEDS[task]) + len(PUBLISHED.get(task, {})) for task in tasks)
    drawn, panels = new_grid(len(tasks), 2, (4.6, 2.4), dpi=120)
    for task, axes in zip(tasks, panels, strict=True):
        for method in METHODS:
            if found := _scores(results, task, method):
                name = f"{NAMES.get(method, method)} (n={len(found)})"
                axes.barh(name, fmean(found), 0.6, color=BLUE, alpha=0.35)
                axes.plot(found, [name] * len(found), "o", color=BLUE, markersize=4, clip_on=False)
        for method, score in PUBLISHED.get(task, {}).items():
            axes.barh(f"{method}, as published", score, 0.6, color=RED, alpha=0.35)
        axes.set(title=task, xlabel="success rate" if "metaworld" in TASKS[task] else "true return")
        axes.set_ylim(most_bars - 0.5, -0.5)  # so that every panel's bars are equally thick
        if "env=dmc" in TASKS[task]:
            axes.set_xlim(0, 1000)  # the most that an episode can earn
    return png(drawn)


TABLES = [scores, by_seed]
FIGURES = [papers]
