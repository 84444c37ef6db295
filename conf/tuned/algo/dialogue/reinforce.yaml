# @package _global_
algo:
  policy: {reparameterise: true}
  copies: 32
  rollout: ${env.turns}
  gamma: 0.9
  lr: 2e-4
  mean_over_tokens: true
  kl_weight: 0.12
  max_grad_value: 1.0
