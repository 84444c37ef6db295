# @package _global_
algo: {copies: 32, rollout: 1, gamma: 0.0, lr: 3e-5, kl_weight: 0.05, max_grad_norm: 1.0}
