# @package _global_
algo:
  copies: 32
  rollout: 1
  gamma: 0.0
  buffer_iterations: 8
  advantage_clip: 0.5
  temperature: 0.5
  lr: 5e-4
  entropy_weight: 0.001
  batch_size: 64
  policy_updates: 4
