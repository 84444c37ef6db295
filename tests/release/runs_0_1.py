"""The commands that made the stored runs, in the words of release 0.1."""

import numpy as np

EVERY = "wandb.mode=disabled device=cpu threads=1"
CONTROL = f"""{EVERY} steps=168 env.segment_steps=3 env.episode_steps=12
    algo.copies=2 algo.rollout=7 algo.policy.hidden=[8] algo.batch_size=16
    eval.episodes=3 eval.interim_episodes=1 eval.times=1"""
LABELS = "labels.budget=32 labels.rounds=4 labels.every=42 reward_model.net.hidden=[8]"
AWR = "algo.policy_updates=2 algo.critic_updates=2"
SAC = "algo=sac algo.random_steps=14 algo.updates_per_step=0.2 algo.hand_over_updates=2"
TEXT = f"{EVERY} encoder.name=data/encoder encoder.layers=null"
OWN = "--config-dir my_conf"

RUNS = {
    "awr_rime": f"{CONTROL} {LABELS} {AWR} reward_model=rime algo=awr algo.lam=0.7",
    "sac_adaptive": f"""{CONTROL} {LABELS} {SAC} reward_model=adaptive noise_model=crowd
        reward_model.max_updates=3""",
    "sac_pebble": f"""{CONTROL} {LABELS} {SAC} reward_model=pebble reward_model.max_passes=2
        reward_model.explore_steps=112 reward_model.warm_start=true
        reward_model.warm_start_updates=8 labels.sampler=kcenter_disagreement""",
    "ppo_surf": f"""{CONTROL} {LABELS} env=cartpole algo=ppo algo.epochs=2 algo.clip=0.1
        reward_model=surf reward_model.max_passes=2 noise_model=[stochastic,flip]
        labels.sampler=entropy""",
    "human": f"""{CONTROL} {LABELS} {AWR} annotator=human annotator.port=0
        reward_model=bradley_terry""",
    "own_parts": f"""{OWN} {CONTROL} {LABELS} {AWR} algo=my_awr reward_model=mixture
        reward_model.max_updates=4 noise_model=tired noise_model.stamina=60 env=gym
        env.id=corridor:Corridor-v0""",
    "own_subclasses": f"{OWN} {CONTROL} {LABELS} {AWR} algo=picky reward_model=counting",
    "topics": f"{TEXT} env=topics env.path=data/topics env.clean=20 steps=4 reward_model=confusion",
    "text_preferences": f"""{TEXT} env=text_preferences env.path=data/preferences.jsonl steps=4
        eval.times=1 reward_model=bradley_terry""",
    "completion": f"""{TEXT} env=completion env.model=data/causal env.judge=data/judge
        env.path=data/prompts.txt env.max_new_tokens=3 algo=ppo algo.copies=8 algo.lr=1e-2
        steps=48 reward_model=bradley_terry reward_model.net.hidden=[8] labels.budget=18
        labels.rounds=3 labels.every=16 eval.episodes=8""",
}
# Each is stored half-way, in interrupted/. These are also stored at their end, in finished/.
FINISHED = ["awr_rime", "topics", "text_preferences", "completion"]
ON_TEXT = ["topics", "text_preferences", "completion"]

# Jobs 0 and 1 finished, 2 was interrupted, and 3 never began.
SWEEP = f"""-m seed=1,2 algo.lam=0.5,0.9 {CONTROL} {AWR} reward_model=env
    hydra.sweep.dir=multirun/lam"""
AUDIT = "data/preferences.jsonl --encoder data/encoder --out audit"


def probe(name, folder):
    """What a run's policy does and its reward pays, on fixed inputs."""
    import rlhf_lab

    if name in ON_TEXT:
        prompts, responses = ["the rice", "a big goal", "old ship"], ["good", "bad soup", "nice"]
        if name == "topics":
            return {"actions": [rlhf_lab.load_policy(folder).act(text) for text in prompts]}
        rewards = rlhf_lab.load_reward(folder)(prompts, responses)
        actions = [rlhf_lab.load_policy(folder).act(prompts[0])] if name == "completion" else []
    else:
        width = {"ppo_surf": 4, "own_parts": 1}.get(name, 3)
        obs = np.cos(np.arange(4 * width)).reshape(4, width)
        policy = rlhf_lab.load_policy(folder)
        taken = [policy.act(one) for one in obs]
        rewards, actions = rlhf_lab.load_reward(folder)(obs, taken), np.ravel(taken).tolist()
    # No label says anything of a reward's offset, so rounding errors alone move it.
    return {"actions": actions, "rewards": (rewards - rewards.mean()).tolist()}
