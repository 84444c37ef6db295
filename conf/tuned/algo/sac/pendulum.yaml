# @package _global_
steps: 24000
algo:
  policy: {hidden: [64, 64]}
  num_envs: 8
  n_steps: 25
  updates_per_step: 0.2
  gamma: 0.97
  batch_size: 128
  lr: 3e-3
  tau: 0.02
