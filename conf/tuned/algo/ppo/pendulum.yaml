# @package _global_
steps: 128000
algo:
  # A learned std shrinks until the policy stops practising the swing-up, and loses it.
  policy: {activation: relu, std: 0.7, learn_std: false}
  num_envs: 32
  n_steps: 50
  gamma: 0.95
  gae_lambda: 0.8
  epochs: 5
  lr: 3e-3
