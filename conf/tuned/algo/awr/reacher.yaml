# @package _global_
steps: 120000
algo:
  policy: {std: 0.3, final_std: 0.1}
  num_envs: 40
  gamma: 0.9
