"""RIME and PEBBLE as published, on Walker with 30% flips, scaled down for one core.

The other cases put RIME's published reward model and queries under the default SAC, which takes
minutes, and then change one thing at a time.
"""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._large_tasks import cell, overrides
from benchmarks.suites._training import train
from benchmarks.suites.papers import PUBLISHED
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.nodes import select

TASK, SEEDS, METHODS = "walker-walk", range(41, 44), ("rime", "pebble")
# A quarter of the width, batch and steps. Every round of labels, and the updates between, remain.
SMALLER = (
    "algo.policy.hidden=[256,256] algo.batch_size=256 steps=250000 algo.n_steps=10"
    " noise_model.rate=0.3 threads=1 compile=true eval.episodes=50"
)
# As in the paper, five updates of the warm start for each of SAC's, on a batch of SAC's size.
UNDER_OUR_SAC = (
    f"{overrides(TASK, 1000)} steps=250000 compile=true env.train_episode_steps=null"
    " reward_net=pebble +reward_model.net.bfloat16=true sampler=disagreement"
    " reward_model.warm_start_updates=3750 reward_model.warm_start_batch_size=128"
)
FROM_THE_PRESET = (
    *(f"labels.{key}" for key in ("rounds", "every", "history", "candidates")),
    *(f"reward_model.{key}" for key in ("warm_start", "explore_steps", "convexity")),
    *(f"reward_model.trainer.{key}" for key in ("min_epochs", "max_epochs")),
    "env.segment_steps",
)
CHANGES = {
    "nothing changed": "",
    "20,000 updates between rounds": "algo.updates_per_step=1",
    "the paper's longer warm start": "reward_model.warm_start_updates=45000",
    "clean labels": "noise_model.rate=0",
    "a threshold of 1.1": "reward_model.threshold_alpha=1.1",
    "segments of 10 steps": "env.segment_steps=10",
    "our network, penalty and threshold": "reward_net=additive reward_model.net.bfloat16=false",
}


def _as_published() -> str:
    preset = compose_request(["experiment=rime_walker"]).config
    return " ".join(f"{key}={select(preset, key)}" for key in FROM_THE_PRESET)


def cases(results: Results) -> Iterator[Case]:
    shared = f"{UNDER_OUR_SAC} {_as_published()}"
    for seed in SEEDS:
        for method in METHODS:
            words = f"experiment={method}_walker {SMALLER}"
            yield Case(f"paper/{method}", seed, partial(train, words, method, stages=10))
        for change, words in CHANGES.items():
            yield Case(f"gap/{change}", seed, partial(train, f"{shared} {words}", "rime"))


def _measured(results: Results, case: str) -> list[str]:
    found = results.values(case, "correlation")
    return [cell(results, case), f"{fmean(found):.2f}" if found else ""]


def scaled_down(results: Results) -> str:
    rows = (
        [f"`{method}`", *_measured(results, f"paper/{method}"), PUBLISHED[TASK][method.upper()]]
        for method in METHODS
    )
    return markdown(["Method", TASK, "Reward correlation", "Published"], rows)


def gap(results: Results) -> str:
    rows = ([change, *_measured(results, f"gap/{change}")] for change in CHANGES)
    return markdown(["Under the default SAC, with", TASK, "Reward correlation"], rows)


TABLES = [scaled_down, gap]
