"""The tasks that take minutes, with the default SAC, and how their results are shown."""

from statistics import fmean, stdev

from benchmarks.store import Results

ENVS = {
    "dmc": ("walker-walk", "cheetah-run", "quadruped-walk"),
    "metaworld": ("button-press", "hammer", "drawer-open"),
    "mujoco": ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5"),
}


def overrides(task: str, labels: int | None = None, flips: float = 0.3) -> str:
    """With no `labels`, for the true reward."""
    env = next(env for env, tasks in ENVS.items() if task in tasks)
    noisy = f" labels.budget={labels} noise_model.rate={flips}" if labels else ""
    return f"env={env} env.id={task} algo=sac{noisy}"


def scores(results: Results, case: str, seeds: range | None = None) -> list[float]:
    """Each seed's mean return or, on Meta-World, its percentage of successes."""
    runs = (run for seed, run in results.of(case).items() if seeds is None or seed in seeds)
    return [100 * run["success_rate"] if "success_rate" in run else run["score"] for run in runs]


def cell(results: Results, case: str, seeds: range | None = None) -> str:
    """The mean, the standard deviation, and the number of seeds."""
    if not (found := scores(results, case, seeds)):
        return ""
    spread = f" ± {stdev(found):,.0f}" if len(found) > 1 else ""
    return f"{fmean(found):,.0f}{spread} ({len(found)})"
