# @package _global_
algo: {copies: 32, rollout: "${env.turns}", gamma: 0.5, lr: 2e-4, epochs: 1, batch_size: 48, kl_weight: 0.12}
