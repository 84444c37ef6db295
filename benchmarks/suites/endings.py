"""Tasks that end, with the defaults: 1,000 labels, of which 20% are flipped.

A run takes 10 to 60 seconds, all in this process.
The cases of `delivery` need that folder in RLHF_LAB_DATA.
"""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites import _delivery
from benchmarks.suites._training import train

SEEDS = range(21, 26)
OWN = "env=gym env.id=benchmarks.suites._ending_tasks:endings/{}-v0"
TASKS = {name: OWN.format(name) for name in ("Goal", "Cost", "Lava", "Dock")}
# Added to every step's reward. Going on is then worth more than the goal, or less than nothing.
SHIFTS = {"up": 1.0, "down": -1.0}
METHODS = "rime", "adaptive"
OTHERS = {
    "CartPole": "env=cartpole",
    "Acrobot, PPO": "env=gym env.id=Acrobot-v1 algo=ppo",
    "Lava, PPO": f"{TASKS['Lava']} algo=ppo",
    "Goal, SAC": f"{TASKS['Goal']} algo=sac",
}
CHECKS = {"delivery": 0, "delivery, 100 checks": 100}


def cases(results: Results) -> Iterator[Case]:
    """Seed by seed, so that a benchmark that is cut short still covers every task."""
    for seed in SEEDS:
        for task, words in TASKS.items():
            for method in METHODS:
                yield Case(f"{task}/{method}", seed, partial(train, words, method))
            for way, shift in SHIFTS.items():
                shifted = f"{words} +env.kwargs.shift={shift}"
                for method in "env", *METHODS:
                    measure = partial(train, shifted, method, from_untrained=True)
                    yield Case(f"{task} {way}/{method}", seed, measure)
        for task, words in OTHERS.items():
            for method in "env", "adaptive":
                yield Case(f"{task}/{method}", seed, partial(train, words, method))
        for task, checks in CHECKS.items():
            yield Case(f"{task}/adaptive", seed, partial(_delivery.measure, "adaptive", checks))


def _success(results: Results, case: str) -> str:
    rates = results.values(case, "success_rate")
    return f"{fmean(rates):.0%}, at least {min(rates):.0%} ({len(rates)})" if rates else ""


def _share_of_gain(results: Results, task: str, method: str) -> str:
    """Of the true reward's gain over the untrained policy, on the same seeds."""
    true, learned = results.of(f"{task}/env"), results.of(f"{task}/{method}")
    if not (seeds := true.keys() & learned.keys()):
        return ""
    gained, possible = (
        sum(runs[seed]["score"] - runs[seed]["initial_score"] for seed in seeds)
        for runs in (learned, true)
    )
    if possible <= 0:  # the untrained policy is as good, so there is no gain to share
        return f"no gain to share; {gained / len(seeds):+.1f} in return ({len(seeds)})"
    return f"{gained / possible:.2f} ({len(seeds)})"


def small_tasks(results: Results) -> str:
    rows = (
        [task, method, _success(results, f"{task}/{method}")]
        + [_share_of_gain(results, f"{task} {way}", method) for way in SHIFTS]
        for task in TASKS
        for method in METHODS
    )
    return markdown(["Task", "Method", "Success", *(f"Shifted {way}" for way in SHIFTS)], rows)


def returns(results: Results) -> str:
    def cell(case: str) -> str:
        scores = results.values(case, "score")
        return f"{fmean(scores):.1f} ({len(scores)})" if scores else ""

    rows = ([task, cell(f"{task}/adaptive"), cell(f"{task}/env")] for task in OTHERS | CHECKS)
    return markdown(["Task", "adaptive", "true reward"], rows)


TABLES = [small_tasks, returns]
