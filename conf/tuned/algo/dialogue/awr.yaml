# @package _global_
algo:
  copies: 32
  rollout: ${env.turns}
  gamma: 0.5
  lr: 3e-4
  kl_weight: 0.12
  temperature: 1.0
  buffer_iterations: 1
  batch_size: 48
  policy_updates: 2
