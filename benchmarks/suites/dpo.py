"""Robust DPO on sentiment preferences between distilgpt2's own completions: half an hour.

It is scaled far down from the DPO paper's task, so that a run takes ten seconds. Completions have
10 tokens, from the 2,048 that the model uses most. A seed trains on all six pairs of 1,024 prompts
for one epoch, and is scored on the other 2,048 prompts of the same pool.
"""

from collections.abc import Generator, Iterator
from functools import partial
from statistics import fmean

from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._dpo.grid import BETAS, KLS, LEARNING_RATES, NOISES, OURS, OWN_SETTINGS, Run

TUNING_SEED, SEEDS = 100, (1, 2, 3)
GAIN = f"gain_at_{KLS[0]}"
NAMES = {
    "dpo": "plain DPO",
    "robust": "TRL's `robust`, told the rate",
    "cdpo": "cDPO",
    "dr_dpo": "Dr. DPO",
    "rime": "RIME",
    "adaptive": "`adaptive`",
    "adaptive+encoder": "`adaptive` with MiniLM as `encoder`",
}


def measure(run: Run, seed: int) -> Measures:
    from benchmarks.suites._dpo import training

    return training.measure(run._replace(seed=seed))


def sample(run: Run, scale: float, seed: int) -> Measures:
    from benchmarks.suites._dpo import training

    return training.sample(run._replace(seed=seed), scale)


def trial(run: Run) -> str:
    return "tuning/{}/{}/{},{},{}".format(*run)


def tune(results: Results, noise: str, method: str) -> Generator[Case, None, Run]:
    """Along each setting in turn, it moves for as long as that helps.

    A crowd is 29% flips to a rival, which cannot tell annotators apart, so all use the settings
    for flips. The encoder gets those of `adaptive` without it.
    """
    if noise == "crowd" or "+" in method:
        like = yield from tune(results, noise.replace("crowd", "flip"), method.split("+")[0])
        return like._replace(noise=noise, method=method)
    own = OWN_SETTINGS.get(method, (0.0,))
    beta = 0.3 if noise == "clean" or method in OURS else 0.1
    best = Run(noise, method, 1e-3, beta, own[len(own) // 2], TUNING_SEED)
    for name, values in ("beta", BETAS), ("learning_rate", LEARNING_RATES), ("setting", own):
        old = None
        while best != old:
            at = values.index(getattr(best, name))
            near = [best._replace(**{name: x}) for x in values[max(0, at - 1) : at + 2]]  # type: ignore[arg-type]
            yield from (Case(trial(run), TUNING_SEED, partial(measure, run)) for run in near)
            old, best = best, max(near, key=lambda run: results.one(trial(run), TUNING_SEED)[GAIN])
    return best


def cases(results: Results) -> Iterator[Case]:
    for method in NAMES:
        for noise in NOISES if method in ("dpo", *OURS) else ("flip", "crowd"):
            best, name = (yield from tune(results, noise, method)), f"{noise}/{method}"
            yield from (Case(name, seed, partial(measure, best)) for seed in SEEDS)
            if name in ("flip/dpo", "flip/adaptive") and (first := results.of(name).get(SEEDS[0])):
                yield Case(f"sampled/{name}", SEEDS[0], partial(sample, best, first["scale"]))


def gains(results: Results) -> str:
    """In brackets, the share that a method closes of plain DPO's gap to its clean score."""

    def gain(case: str) -> float:
        return fmean(results.one(case, seed)[GAIN] for seed in SEEDS)

    def cell(noise: str, method: str) -> str:
        if not results.of(f"{noise}/{method}"):
            return ""
        own, plain = gain(f"{noise}/{method}"), gain(f"{noise}/dpo")
        if noise == "clean" or method == "dpo":
            return f"{own:.3f}"
        return f"{own:.3f} ({(own - plain) / (gain('clean/dpo') - plain):z.0%})"

    rows = ([name, *(cell(noise, method) for noise in NOISES)] for method, name in NAMES.items())
    return markdown(["Method", "Clean", "30% flips", "`crowd`"], rows)


TABLES = [gains]
