"""The figures in docs/benchmarks.md: `python benchmarks/control.py [CASE ...]`."""

from runs import main

PDEIL = "algo=ppo reward_model=pdeil reward_model.demonstrations=imitation_rollouts"

CASES = {
    "main": ("", 10),
    "main-constant": ("reward_model=constant", 5),
    "main-coin": ("noise_model.rate=0.5", 5),
    "main-true": ("reward_model=env", 5),
    "main-bradley-terry": ("reward_model=bradley_terry", 5),
    "ppo": ("algo=ppo", 10),
    "sac": ("algo=sac", 5),
    "reacher": ("env=reacher labels.budget=2000", 5),
    "reacher-published": ("env=reacher labels.budget=2000 reward_model.threshold_alpha=0.5", 5),
    "pdeil-pendulum": (f"{PDEIL}/pendulum_0/final.npz", 5),
    "pdeil-pendulum-constant": ("algo=ppo reward_model=constant", 5),
    "pdeil-cartpole": (f"env=cartpole {PDEIL}/cartpole_0/final.npz", 5),
    "pdeil-cartpole-constant": ("env=cartpole algo=ppo reward_model=constant", 5),
}

if __name__ == "__main__":
    main(CASES)
