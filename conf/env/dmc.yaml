# DeepMind Control. Needs the dmc extra.
_target_: rlhf_lab.envs.pool.PoolEnv
suite: dmc  # where the id is looked up
id: walker-walk  # domain-task, such as cheetah-run or cartpole-swingup
segment_steps: 50  # the length of each segment in a pair
episode_steps: null  # the time limit; null: the task's own
kwargs: {}  # for envpool
