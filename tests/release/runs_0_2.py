"""The commands that made the stored runs, in the words of release 0.2."""

import numpy as np

EVERY = "wandb.mode=disabled device=cpu threads=1"
AWR = "algo.policy_updates=2 algo.critic_updates=2 algo.critic_hidden=[8]"
SMALL = f"""{EVERY} steps=168 env.segment_steps=3 algo.num_envs=2 algo.n_steps=7
    algo.policy.hidden=[8] algo.batch_size=16 eval.times=1"""
CONTROL = f"{SMALL} env.episode_steps=12 eval.episodes=3 eval.interim_episodes=1"
NET = "reward_model.net.hidden=[8] reward_model.trainer.max_updates=3"
LABELS = f"labels.budget=32 labels.rounds=4 labels.every=42 {NET}"

# Each is stored half-way, in interrupted/.
RUNS = {
    "online": f"{CONTROL} {LABELS} {AWR} reward_model=adaptive noise_model=crowd",
    "cartpole": f"{CONTROL} {LABELS} env=cartpole algo=ppo algo.epochs=2 reward_model=rime",
    "own_parts": f"""--config-dir my_conf {CONTROL} {LABELS} {AWR} reward_model=peers sampler=bald
        noise_model=tired noise_model.tired.stamina=60 env=gym env.id=corridor:Corridor-v0""",
    "offline": f"""{SMALL} {AWR} {NET} env=offline env.path=data/log.npz
        annotator.path=data/pairs.npz reward_model=adaptive""",
    "text": f"""{EVERY} env=text_preferences env.path=data/votes.jsonl env.clean=12 steps=4
        encoder.name=data/encoder encoder.layers=null eval.times=1 reward_model=adaptive""",
    "chat": f"""{EVERY} env=chat env.path=data/votes.jsonl env.model=data/chat env.judge=null
        env.test_share=0.2 env.samples=2 env.max_new_tokens=3 algo.batch_size=16 algo.lr=0.02
        algo.lora_rank=2 steps=16 eval.times=1 reward_model=adaptive""",
}
# Jobs 0 and 1 finished, 2 was interrupted, and 3 never began.
SWEEP = f"""-m seed=1,2 algo.gae_lambda=0.5,0.9 {CONTROL} {AWR} reward_model=env
    hydra.sweep.dir=multirun/lam"""
# The folders that `fit_reward(...).save` wrote.
REWARDS = ["control", "text"]


def probe(name, folder):
    """What a stored reward pays on fixed inputs and, for a run in control, what its policy does."""
    import rlhf_lab

    reward, found = rlhf_lab.load_reward(folder), {}
    if name == "text":
        rewards = reward(["the rice", "a big goal", "old ship"], ["good", "bad soup", "nice"])
    elif name == "control":
        rewards = reward(np.cos(np.arange(4.0))[:, None], 12 + np.sin(np.arange(4.0))[:, None])
    else:
        width = {"online": 3, "sac": 3, "cartpole": 4}.get(name, 1)
        obs = np.cos(np.arange(4 * width)).reshape(4, width)
        policy = rlhf_lab.load_policy(folder)
        taken = [policy.act(one) for one in obs]
        rewards, found = reward(obs, taken), {"actions": np.ravel(taken).tolist()}
    # No label says anything of a reward's offset, so rounding errors alone move it.
    return found | {"rewards": (rewards - rewards.mean()).tolist()}
