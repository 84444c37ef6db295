"""A training run in this process."""

from benchmarks.libraries import Ours, cpu_seconds
from benchmarks.store import Measures
from rlhf_lab.config.compose import compose_request

KEPT = "score", "initial_score", "success_rate", "noise_rate_true", "noise_rate_estimated"


def train(overrides: str, method: str, seed: int, from_untrained: bool = False) -> Measures:
    """As `train.py` would, less its files, plots and interim evaluations."""
    words, start = (
        f"{overrides} reward_model={method} seed={seed} device=cpu".split(),
        cpu_seconds(),
    )
    run = Ours(compose_request(words).config)
    first = run.loop.evaluate(run.loop.settings.eval.episodes) if from_untrained else {}
    run.learn(run.loop.clock.total)
    final = run.loop.final_evaluation() | {"initial_score": first.get("eval/score")}
    named = {key.rpartition("/")[2]: value for key, value in final.items()}
    found = {key: round(value, 3) for key in KEPT if (value := named.get(key)) is not None}
    return found | {"cpu_seconds": round(cpu_seconds() - start)}
