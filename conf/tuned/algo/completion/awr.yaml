# @package _global_
algo:
  copies: 32
  rollout: 1
  gamma: 0.0
  lr: 3e-5
  kl_weight: 0.05
  temperature: 1.0
  buffer_iterations: 1
  batch_size: 16
  policy_updates: 2
