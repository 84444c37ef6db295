# @package _global_
algo: {num_envs: 32, n_steps: "${env.turns}", gamma: 0.5, lr: 2e-4, epochs: 1, batch_size: 48, kl_coef: 0.12}
