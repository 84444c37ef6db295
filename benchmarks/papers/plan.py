"""Which runs the benchmark has, and the overrides of each."""

from typing import NamedTuple

TASKS = {
    "walker-walk": "env=dmc env.id=walker-walk algo=sac labels.budget=1000",
    "cheetah-run": "env=dmc env.id=cheetah-run algo=sac labels.budget=1000",
    "button-press": "env=metaworld env.id=button-press algo=sac labels.budget=4000",
    "quadruped-walk": "env=dmc env.id=quadruped-walk algo=sac labels.budget=4000",
    "sweep-into": "env=metaworld env.id=sweep-into algo=sac labels.budget=20000",
    "Hopper-v5": "env=mujoco env.id=Hopper-v5 algo=sac labels.budget=1000",
    "Acrobot-v1, PPO": "env=gym env.id=Acrobot-v1 algo=ppo algo.scale_rewards=false",
    "Acrobot-v1, AWR": "env=gym env.id=Acrobot-v1 algo=awr",
    "MountainCarContinuous-v0": "env=gym env.id=MountainCarContinuous-v0 algo=sac",
}
COMMON = "noise_model.rate=0.3 eval.episodes=50 eval.times=1 compile=true wandb.mode=disabled"

# The rivals' published reward network, training and queries, as in conf/experiment, with two
# departures. Its inputs stay standardised, which helps RIME on Walker. And it computes in
# bfloat16, because float32 takes over twice as long.
NETWORK = (
    "reward_model.net.hidden=[256,256,256] reward_model.net.tanh_output=true"
    " reward_model.trainer.lr=3e-4 reward_model.trainer.weight_decay=0"
    " reward_model.explore_steps=10000 +reward_model.net.bfloat16=true"
)
QUERIES = (
    "env.segment_steps=50 labels.rounds=10 labels.spread=0.5 labels.candidates=10"
    " labels.history=100000"
)
# Five updates on a SAC batch for each SAC update, as published: here there are 750 of those.
WARM_START = (
    "reward_model.warm_start=true reward_model.warm_start_updates=3750"
    " reward_model.warm_start_batch_size=128"
)
RIME = f"reward_model=rime {NETWORK} {WARM_START}"
METHODS = {
    "env": "reward_model=env",
    "adaptive": "reward_model=adaptive",
    "rime": f"{RIME} {QUERIES}",
    "rime-our-queries": RIME,
    "rime-raw-inputs": f"{RIME} {QUERIES} reward_model.net.normalise=false",
    "pebble": f"reward_model=pebble {NETWORK} {QUERIES}",
    "constant": "reward_model=constant",
}
RIVALS = "rime", "rime-our-queries", "rime-raw-inputs", "pebble"

# How many seeds each method gets, from 1 up. Tuning used 100 and above.
MAIN = dict.fromkeys(["env", "adaptive", "rime", "rime-our-queries", "pebble"], 5)
HELD_OUT = {"env": 3, "adaptive": 3}
SEEDS = {
    "walker-walk": MAIN | {"adaptive": 10, "rime-raw-inputs": 1},
    "cheetah-run": MAIN | {"rime-raw-inputs": 1},
    "button-press": MAIN,
    "quadruped-walk": HELD_OUT,
    "sweep-into": HELD_OUT,
    "Hopper-v5": HELD_OUT | {"constant": 3},
    "Acrobot-v1, PPO": {"env": 3},
    "Acrobot-v1, AWR": {"env": 3},
    "MountainCarContinuous-v0": {"env": 3},
}
# Quoted from Cheng et al. (2024), at 30% flips: Walker's return, and button-press's success rate.
PUBLISHED: dict[str, dict[str, float]] = {
    "walker-walk": {"rime": 741, "pebble": 431},
    "button-press": {"rime": 0.80, "pebble": 0.22},
}


class Job(NamedTuple):
    task: str
    method: str
    seed: int

    def overrides(self) -> list[str]:
        words = f"{TASKS[self.task]} {METHODS[self.method]} {COMMON} seed={self.seed}".split()
        return words + (self._published_epochs() if self.method in RIVALS else [])

    def _published_epochs(self) -> list[str]:
        most, least, decay = (10, 7, 600) if "metaworld" in TASKS[self.task] else (50, 17, 60)
        words = [f"reward_model.trainer.max_epochs={most}"]
        if self.method != "pebble":
            words.append(f"reward_model.trainer.min_epochs={least}")
            words.append(f"reward_model.denoiser.threshold_decay_epochs={decay}")
        return words


def jobs() -> list[Job]:
    """Seed by seed, so that a benchmark that is cut short still covers every task."""
    every = (
        Job(task, method, seed)
        for task, methods in SEEDS.items()
        for method, count in methods.items()
        for seed in range(1, count + 1)
    )
    return sorted(every, key=lambda job: job.seed)
