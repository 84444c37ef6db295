# @package _global_
algo:
  policy: {hidden: [1024, 1024]}
  n_steps: 1
  batch_size: 1024
  lr: 5e-4
  target_every: 2
  temperature_lr: 1e-4
  cache_rewards: true
