# @package _global_
algo:
  policy: {hidden: [128, 64], std: 0.4}
  num_envs: 1
  n_steps: 2048
  buffer_iterations: 24  # about 50,000 steps
  gamma: 0.99
  gae_lambda: 0.95
  temperature: 1.0
  lr: 1e-4
  critic_lr: 1e-3
  policy_updates: 1000
  critic_updates: 200
