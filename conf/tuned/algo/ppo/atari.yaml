# @package _global_
algo:
  policy: {hidden: [512], activation: relu}
  critic_hidden: null
  num_envs: 16
  n_steps: 32
  epochs: 2
  batch_size: 128
  lr: 6e-4
  ent_coef: 0.01
eval: {episodes: 30, interim_episodes: 3, greedy: false}
