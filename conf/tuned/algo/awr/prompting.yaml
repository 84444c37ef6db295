# @package _global_
algo:
  num_envs: 32
  n_steps: 1
  gamma: 0.0
  buffer_iterations: 8
  advantage_clip: 0.5
  temperature: 0.5
  lr: 5e-4
  ent_coef: 0.001
  batch_size: 64
  policy_updates: 4
