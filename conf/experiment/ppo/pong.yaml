# @package _global_
algo:
  num_envs: 8
  n_steps: 128
  epochs: 3
  batch_size: 256
  lr: 2.5e-4
  adam_eps: 1e-8
  clip_range: 0.1
  decay_clip: true
  max_grad_norm: null
