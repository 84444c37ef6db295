"""PPO and SAC beside Stable-Baselines3's.

Both train on the true reward, on one thread, with the settings of one config, and are scored on
the same episodes. Needs the benchmark extra.
"""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import median

from benchmarks.libraries import LIBRARIES
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.records import summarise
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.evaluation import episode_seed
from rlhf_lab.engine.hardware import threads

# The two libraries scale rewards in different ways, so neither does here.
PPO_CASE = "algo=ppo steps=200704 algo.scale_rewards=false algo.epochs=5"
CASES = {
    "ppo-cartpole": f"env=cartpole {PPO_CASE} eval.episodes=20",
    "ppo-halfcheetah": f"env=halfcheetah {PPO_CASE} algo.gamma=0.98 eval.episodes=5",
    "sac-pendulum": "env=pendulum algo=sac steps=16000",
}


def run(task: str, library: str, seed: int) -> Measures:
    config = compose_request([*CASES[task].split(), "reward_model=env", f"seed={seed}"]).config
    with threads(1):
        started = time.process_time()
        learner = LIBRARIES[library](config | {"device": "cpu"})
        learner.learn(config["steps"])
        seconds = round(time.process_time() - started, 1)
        env = Builder(config, CPU).part("env")
        episodes = env.play(learner.act, config["eval"]["episodes"], episode_seed(seed))
    return {"score": round(summarise(episodes)["eval/score"], 1), "cpu_seconds": seconds}


def cases(results: Results) -> Iterator[Case]:
    for task, seed, library in product(CASES, range(1, 6), ["rlhf_lab", "Stable-Baselines3"]):
        yield Case(f"{task}/{library}", seed, partial(run, task, library))


def scores(results: Results) -> str:
    def cells(case: str) -> list[object]:
        found, seconds = results.values(case, "score"), results.values(case, "cpu_seconds")
        spread = f"{median(found):.0f} ({min(found):.0f} to {max(found):.0f})"
        return [case, len(found), spread, f"{median(seconds):.0f}"]

    header = ["Case", "Seeds", "Median score (range)", "CPU seconds"]
    return markdown(header, map(cells, results.cases))


TABLES = [scores]
