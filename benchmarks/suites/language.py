"""The tasks on text, with real models, which it downloads. A run takes up to ten minutes.

Seeds from 100 up were for tuning, but seed 1 had been seen when the learning rate and features of
`hausa_topics_short`, and the hidden layer of `ner`, were chosen. Hedderich et al. (2020) have an F1
of 51.4 (clean), 59.6 (noisy) and 63.2 (confusion) on the topics, and 67.5 on the entities.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.processes import train
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown

REGIMES = {
    "clean": "reward_model=bradley_terry env.pool=none",
    "noisy": "reward_model=bradley_terry",
    "confusion": "reward_model=confusion",
    "rime": "reward_model=rime",
}
TUNED = "experiment=hausa_topics_short"
DIALOGUE = "env=dialogue env.pretraining.seed={seed}"
QUESTION = (
    f"{DIALOGUE} reward_model=composite "
    "env.rewards.conversation_repetition=0 env.rewards.utterance_repetition=0"
)

CASES = {
    **{f"topics-{name}": (f"env=topics {regime}", 3) for name, regime in REGIMES.items()},
    **{f"tuned-{name}": (f"{TUNED} {regime}", 2) for name, regime in REGIMES.items()},
    "tuned-clean": (f"{TUNED} {REGIMES['clean']} steps=13", 2),  # as many updates as the others
    "ner": ("env=ner reward_model=confusion", 2),
    **{
        f"prompting-{algo}": (f"env=prompting reward_model=env algo={algo}", 3)
        for algo in ("reinforce", "awr")
    },
    "tabmwp": ("env=tabmwp reward_model=env algo=reinforce", 1),
    "pretraining": (f"{QUESTION} steps=96 eval.episodes=1", 3),  # first, since it fills the cache
    **{
        f"question-{algo}": (f"{QUESTION} algo={algo}", 3)
        for algo in ("reinforce", "vhrl", "decoupled_vhrl")
    },
    **{
        f"dialogue-{reward}": (f"{DIALOGUE} algo=vhrl reward_model={reward}", 3)
        for reward in ("composite", "rime")
    },
    "completion": ("env=completion algo=reinforce", 3),
}
SHOWN = (
    *("pretraining/perplexity", "pretraining/kl", "eval/score", "eval/success_rate"),
    *("eval/rewards/question", "eval/text/unique", "eval/text/length", "policy/kl"),
)


def run(overrides: str, seed: int) -> Measures:
    """With the first and last value of each metric that is shown."""
    with TemporaryDirectory() as folder:
        measures = train(overrides.format(seed=seed), seed, folder=Path(folder))
        rows = [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]
    series = {name: [row[name] for row in rows if name in row] for name in SHOWN}
    return measures | {name: [each[0], each[-1]] for name, each in series.items() if each}


def cases(results: Results) -> Iterator[Case]:
    for name, (overrides, seeds) in CASES.items():
        for seed in range(1, seeds + 1):
            yield Case(name, seed, partial(run, overrides))


def scores(results: Results) -> str:
    def cells(case: str) -> list[str]:
        runs, changes = [*results.of(case).values()], []
        for name in filter(runs[0].__contains__, SHOWN):
            first, last = map(fmean, zip(*(run[name] for run in runs), strict=True))
            changes.append(f"{name} {first:.3f} to {last:.3f}")
        return [case, ", ".join(f"{run['score']:.3f}" for run in runs), "; ".join(changes)]

    return markdown(["Case", "Score by seed", "Means, first and last"], map(cells, results.cases))


TABLES = [scores]
