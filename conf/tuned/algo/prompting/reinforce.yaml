# @package _global_
algo: {copies: 32, rollout: 1, gamma: 0.0, lr: 1e-3, entropy_weight: 0.05}
