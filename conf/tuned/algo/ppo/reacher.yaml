# @package _global_
steps: 120000
algo:
  policy: {std: 0.3}
  gamma: 0.9
  gae_lambda: 0.8
  epochs: 5
  lr: 3e-3
