"""A training run in this process."""

from benchmarks.libraries import Ours, cpu_seconds
from benchmarks.store import Measures
from rlhf_lab.config.compose import compose_request

KEPT = (
    "score",
    "initial_score",
    "success_rate",
    "noise_rate_true",
    "noise_rate_estimated",
    "correlation",
)
STAGE_EPISODES = 10


def train(
    overrides: str, method: str, seed: int, from_untrained: bool = False, stages: int = 1
) -> Measures:
    """As `train.py` would, less its files and plots. It is scored between its equal `stages`."""
    words, start = (
        f"{overrides} reward_model={method} seed={seed} device=cpu".split(),
        cpu_seconds(),
    )
    run = Ours(compose_request(words).config)
    first = run.loop.evaluate(run.loop.settings.eval.episodes) if from_untrained else {}
    clock, earlier = run.loop.clock, []
    for stage in range(1, stages + 1):
        run.learn(clock.total * stage // stages - clock.step)
        if stage < stages:
            earlier.append(round(run.loop.evaluate(STAGE_EPISODES)["eval/score"]))
            print(f"  {clock.step:,} steps: {earlier[-1]}", flush=True)
    final = run.loop.final_evaluation() | {"initial_score": first.get("eval/score")}
    named = {key.rpartition("/")[2]: value for key, value in final.items()}
    found: Measures = {
        key: round(value, 3) for key in KEPT if (value := named.get(key)) is not None
    }
    found |= {"earlier_scores": earlier} if earlier else {}
    return found | {"cpu_seconds": round(cpu_seconds() - start)}
