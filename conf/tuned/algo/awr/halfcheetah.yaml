# @package _global_
steps: 240000
algo:
  policy: {std: 0.6, final_std: 0.3}
  num_envs: 16
  n_steps: 125
  buffer_iterations: 3
  policy_updates: 50
  critic_updates: 50
