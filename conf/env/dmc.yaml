# DeepMind Control. Needs the dmc extra.
defaults:
  - shared/large@_global_
  - _self_
  - override family: dmc

_target_: rlhf_lab.envs.pool.PoolEnv
suite: dmc  # where the id is looked up
id: walker-walk  # domain-task, such as cheetah-run or cartpole-swingup
episode_steps: null  # the time limit; null: the task's own
action_repeat: 1  # the simulator's steps in each step, whose reward is their sum
kwargs: {}  # for envpool
# conf/tuned/env/dmc.yaml has segment_steps and train_episode_steps.
