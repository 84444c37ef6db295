# @package _global_
algo: {num_envs: 32, n_steps: 1, gamma: 0.0, lr: 3e-5, kl_coef: 0.05, max_grad_norm: 1.0}
