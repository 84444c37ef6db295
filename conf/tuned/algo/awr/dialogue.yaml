# @package _global_
algo:
  num_envs: 32
  n_steps: ${env.turns}
  gamma: 0.5
  lr: 3e-4
  kl_coef: 0.12
  temperature: 1.0
  buffer_iterations: 1
  batch_size: 48
  policy_updates: 2
