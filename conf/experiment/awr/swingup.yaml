# @package _global_
algo:
  policy: {std: 0.7, final_std: 0.3}
  num_envs: 16
  n_steps: 30
  buffer_iterations: 8
  gamma: 0.96
  gae_lambda: 0.9
