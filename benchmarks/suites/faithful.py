"""RIME and PEBBLE as published, on Walker with 30% flips, scaled down for one core.

The other cases put RIME's published reward model and queries under the default SAC, and then
change one thing at a time. No case has been timed: the size aims at an hour a run.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._large_tasks import cell, overrides
from benchmarks.suites._training import train
from benchmarks.suites.papers import PUBLISHED

TASK, SEEDS, METHODS = "walker-walk", range(41, 44), ("rime", "pebble")
# A quarter of the width, batch and steps. Every round of labels, and the updates between, remain.
SMALLER = (
    "algo.policy.hidden=[256,256] algo.batch_size=256 steps=250000 algo.n_steps=10"
    " noise_model.rate=0.3 threads=1 compile=true eval.episodes=50"
)
UNDER_OUR_SAC = (
    f"{overrides(TASK, 1000)} reward_net=pebble reward_model.convexity=0"
    " reward_model.trainer.min_epochs=17 reward_model.trainer.max_epochs=50"
    " reward_model.warm_start=true reward_model.explore_steps=10000"
    " reward_model.warm_start_updates=3750 reward_model.warm_start_batch_size=128"
    " sampler=disagreement labels.rounds=10 labels.spread=0.5 labels.history=100000"
)
CHANGES = {
    "nothing changed": "",
    "20,000 updates between rounds": "algo.updates_per_step=1 labels.every=20000 steps=250000",
    "a discount of 0.97": "algo.gamma=0.97",
    "whole episodes": "env.train_episode_steps=null",
    "the paper's warm start": "reward_model.warm_start_updates=45000",
    "a threshold of 1.1": "reward_model.threshold_alpha=1.1",
}


def cases(results: Results) -> Iterator[Case]:
    for seed in SEEDS:
        for method in METHODS:
            words = f"experiment={method}_walker {SMALLER}"
            yield Case(f"paper/{method}", seed, partial(train, words, method, stages=10))
        for change, words in CHANGES.items():
            yield Case(f"gap/{change}", seed, partial(train, f"{UNDER_OUR_SAC} {words}", "rime"))


def scaled_down(results: Results) -> str:
    rows = (
        [f"`{method}`", cell(results, f"paper/{method}"), PUBLISHED[TASK][method.upper()]]
        for method in METHODS
    )
    return markdown(["Method", "Here", "Published"], rows)


def gap(results: Results) -> str:
    rows = ([change, cell(results, f"gap/{change}")] for change in CHANGES)
    return markdown(["Under the default SAC, with", TASK], rows)


TABLES = [scaled_down, gap]
