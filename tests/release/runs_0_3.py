"""The commands that made the folder of release 0.3. Its sweep and rewards are as 0.2's."""

from tests.release import runs_0_2
from tests.release.runs_0_2 import AWR, CONTROL, LABELS

RUNS = runs_0_2.RUNS | {
    "sac": f"""{CONTROL} {LABELS} env=gym env.id=Pendulum-v1 algo=sac algo.learning_starts=28
        algo.updates_per_step=0.25 reward_net=additive reward_model=rime
        reward_model.convexity=0.6"""
}
AUDIT = "audit data/votes.jsonl --encoder data/encoder --out audit --device cpu"
RANK = "rank data/battles.jsonl --out ranking"
TUNE = f"""tune --out multirun/tuned {CONTROL} {AWR} reward_model=env
    --search algo.gae_lambda=0.5,0.9 --search-seeds 101 --test-seeds 1"""
