# @package _global_
algo:
  reparameterise: true  # which the policy reads
  num_envs: 32
  n_steps: ${env.turns}
  gamma: 0.9
  lr: 2e-4
  mean_over_tokens: true
  kl_coef: 0.12
  max_grad_value: 1.0
