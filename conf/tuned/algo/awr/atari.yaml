# @package _global_
algo:
  policy: {hidden: [512]}
  num_envs: 16
  gamma: 0.99
  gae_lambda: 0.95
  temperature: 1.0
  ent_coef: 0.01
  batch_size: 64
  lr: 3e-4
eval: {episodes: 30, interim_episodes: 3, greedy: false}
