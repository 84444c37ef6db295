"""CPL against behaviour cloning, on logged Pendulum episodes: `python benchmarks/cpl.py`.

It tunes each method on two seeds, and then reports on others. Finished runs are not repeated.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.runner import job_class

TUNING_SEEDS, SEEDS = (100, 101), (1, 2, 3)
LOG_STEPS, EPISODE, PAIRS, SEGMENT = 32_000, 200, 5000, 10
GRID = 129  # angles and speeds, for the best policy's values
CHECKS = 4  # evaluations in a run, at which tuning may stop it

NET, TRAINER = "reward_model.net", "reward_model.trainer"
CPL = f"algo=cpl steps=9 algo.bc_updates=1000 {NET}.members=4 {NET}.hidden=[32,32]"
CPL += f" {TRAINER}.lr=3e-3 {TRAINER}.weight_decay=0.0 {TRAINER}.max_epochs=2"
# Two stages: a grid, and then changes to its best point.
CPL_SEARCH = (
    [
        f"{NET}.temperature={alpha} {NET}.contrastive_bias={bias}"
        for alpha, bias in product((0.03, 0.1, 0.3), (0.5, 0.75, 0.95))
    ],
    [f"{TRAINER}.{change}" for change in ("lr=1e-2", "weight_decay=1.0", "max_epochs=5")]
    + [f"{TRAINER}.max_epochs=5 {NET}.contrastive_bias=0.6"],
)
BC_SEARCH = (
    [
        f"algo.bc_updates={updates} algo.bc_lr={lr}"
        for updates, lr in product((100, 300, 1000, 3000), (1e-3, 3e-3, 1e-2))
    ],
    [f"{NET}.hidden=[64,64]", "algo.bc_batch_size=1024", "algo.bc_updates=10000"],
)
METHODS = {
    "cloning": (f"{CPL} reward_model=bradley_terry steps=1", BC_SEARCH),
    "plain CPL": (f"{CPL} reward_model=bradley_terry", CPL_SEARCH),
    "CPL with adaptive": (f"{CPL} reward_model=adaptive", CPL_SEARCH),
}


def job_of(words: str) -> Any:
    settings = dict(word.split("=", 1) for word in words.split())  # the last of each key counts
    config = compose_request([f"{key}={value}" for key, value in settings.items()]).config
    return job_class(config)(Builder(config, CPU), check(config))


def log_of_a_learner(seed: int) -> tuple[np.ndarray, ...]:
    """AWR's episodes from its start until it swings up, each [episode, step, ...]."""
    job, rows = job_of(f"reward_model=env steps={LOG_STEPS} seed={seed}"), []
    while not job.clock.done:
        job.iterate()
        steps = job.replay.latest(job.clock.step - job.clock.previous)
        rows.append((steps.obs, steps.action.clamp(-2, 2), job.ground_truth.reward(steps.id)))
    columns = (torch.cat(column).transpose(0, 1) for column in zip(*rows, strict=True))
    return tuple(x.reshape(-1, EPISODE, *x.shape[2:]).numpy() for x in columns)


@cache
def best_value() -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The best return from an angle and a speed, by value iteration."""
    angle, speed = np.meshgrid(*(np.linspace(-x, x, GRID) for x in (np.pi, 8)), indexing="ij")
    torque, table = np.linspace(-2, 2, 9)[:, None, None], np.zeros((GRID, GRID))
    reward = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
    next_speed = (speed + 0.05 * (15 * np.sin(angle) + 3 * torque)).clip(-8, 8)

    def value(angle: np.ndarray, speed: np.ndarray) -> np.ndarray:
        place = np.stack([(angle + np.pi) / (2 * np.pi) % 1, (speed + 8) / 16]) * (GRID - 1)
        return map_coordinates(table, place, order=1, mode="nearest")

    for _ in range(150):
        table = (reward + value(angle + 0.05 * next_speed, next_speed)).max(0)
    return value


def write_data(folder: Path, seed: int) -> None:
    """The log, and the same random pairs labelled by lower regret and by higher return."""
    (obs, actions, rewards), rng = log_of_a_learner(seed), np.random.default_rng(seed)
    episode = rng.integers(len(obs), size=(2, PAIRS, 1))
    step = rng.integers(EPISODE - SEGMENT, size=(2, PAIRS, 1)) + np.arange(SEGMENT)
    values = best_value()(np.arctan2(obs[..., 1], obs[..., 0]), obs[..., 2])
    returns = rewards[episode, step].sum(-1)
    gain = values[episode, step + 1][..., -1] - values[episode, step][..., 0]
    seen, done = obs[episode, step], actions[episode, step]
    pairs = {"obs_a": seen[0], "obs_b": seen[1], "act_a": done[0], "act_b": done[1]}
    folder.mkdir(parents=True, exist_ok=True)
    for name, (a, b) in {"regret": returns + gain, "return": returns}.items():
        np.savez(folder / f"{name}.npz", **pairs, label=(b > a).astype(float))
    ends = np.arange(LOG_STEPS) % EPISODE == EPISODE - 1
    np.savez(
        folder / "log.npz",
        obs=obs.reshape(LOG_STEPS, -1),
        actions=actions.reshape(LOG_STEPS, -1),
        truncated=ends,
    )
    (folder / "mean_return.txt").write_text(f"{rewards.sum(1).mean():.0f}")


class Runs:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.file = folder, folder / "runs.jsonl"
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        self.done = {run["words"]: run for run in map(json.loads, lines)}

    def data(self, seed: int) -> Path:
        if not (self.folder / f"{seed}/mean_return.txt").exists():
            write_data(self.folder / str(seed), seed)
        return self.folder / str(seed)

    def run(self, words: str, seed: int, labels: str = "regret", flips: float = 0.3) -> Any:
        """Its scores by step, and the noise rate that it estimates."""
        words += f" noise_model=flip noise_model.rate={flips} seed={seed}"
        if (key := f"{words} {labels}") not in self.done:
            data, started, scores = self.data(seed), time.process_time(), {}
            files = f"env.path={data / 'log.npz'} annotator.path={data / labels}.npz"
            job = job_of(f"env=offline env.id=Pendulum-v1 {files} {words}")
            while not job.clock.done:
                job.iterate()
                if job.clock.done or (seed in TUNING_SEEDS and job.clock.passed(CHECKS)):
                    scores[str(job.clock.step)] = job.evaluate(100)["eval/score"]
            rate = job.reward_model.trainer.denoiser.noise_rate
            self.done[key] = {"words": key, "scores": scores, "rate": rate}
            self.done[key]["cpu_seconds"] = time.process_time() - started
            with self.file.open("a") as file:
                file.write(json.dumps(self.done[key]) + "\n")
        return self.done[key]

    def best(self, trials: list[str]) -> tuple[float, str, str]:
        """The best mean score on the tuning seeds, with its settings and its step."""
        found = []
        for words in trials:
            runs = [self.run(words, seed)["scores"] for seed in TUNING_SEEDS]
            found += [(fmean(run[step] for run in runs), words, step) for step in runs[0]]
        return max(found)

    def tuned(self, method: str) -> str:
        start, (grid, changes) = METHODS[method]
        _, point, _ = self.best([f"{start} {words}" for words in grid])
        score, words, step = self.best([point, *(f"{point} {change}" for change in changes)])
        print(f"{method}: {score:.0f} in tuning, with{words.removeprefix(start)} steps={step}")
        return f"{words} steps={step}"

    def report(self, name: str, words: str, seeds: list[int], **data: Any) -> None:
        runs = [self.run(words, seed, **data) for seed in seeds]
        scores = [[*run["scores"].values()][-1] for run in runs]
        cells = [name, ", ".join(f"{score:.0f}" for score in scores), f"{fmean(scores):.0f}"]
        cells += [", ".join(f"{run['rate']:.2f}" for run in runs if run["rate"] is not None)]
        cells += [f"{fmean(run['cpu_seconds'] for run in runs):.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/cpl"))
    parser.add_argument("--seeds", type=int, nargs="*", default=SEEDS, help="none: only tune")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    runs, seeds = Runs(arguments.out.resolve()), arguments.seeds
    tuned = {method: runs.tuned(method) for method in METHODS}
    if not seeds:
        return
    print("The logs:", *((runs.data(seed) / "mean_return.txt").read_text() for seed in seeds))
    for method, words in tuned.items():
        runs.report(method, words, seeds)
    few, adaptive, awr = seeds[:2], tuned["CPL with adaptive"], "algo=awr reward_model=adaptive"
    runs.report("CPL with adaptive, by return", adaptive, few, labels="return")
    runs.report("AWR with adaptive, by return", awr, few, labels="return")
    for method in list(tuned)[1:]:
        runs.report(f"{method}, no flips", tuned[method], few, flips=0.0)
        usual = f"{METHODS[method][0]} {NET}.temperature=0.3 {NET}.contrastive_bias=0.5"
        for flips in 0.3, 0.0:
            runs.report(f"{method}, defaults, {flips}", usual, [*TUNING_SEEDS], flips=flips)


if __name__ == "__main__":
    main()
