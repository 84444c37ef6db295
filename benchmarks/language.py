"""The figures in docs/language-results.md: `python benchmarks/language.py [CASE ...]`."""

import json
from pathlib import Path

from runs import main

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


def details(run: Path) -> str:
    """Each metric's first and last value."""
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    series = {name: [row[name] for row in rows if name in row] for name in SHOWN}
    return "; ".join(f"{name} {v[0]:.3f} to {v[-1]:.3f}" for name, v in series.items() if v)


if __name__ == "__main__":
    main(CASES, details)
