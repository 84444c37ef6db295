# @package _global_
steps: 128000
algo:
  policy: {activation: relu}
  copies: 32
  rollout: 50
  gamma: 0.95
  lam: 0.8
  epochs: 5
  lr: 3e-3
