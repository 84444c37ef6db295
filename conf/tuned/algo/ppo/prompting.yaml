# @package _global_
algo: {num_envs: 32, n_steps: 1, gamma: 0.0, lr: 1e-3, epochs: 2, batch_size: 32, ent_coef: 0.05}
