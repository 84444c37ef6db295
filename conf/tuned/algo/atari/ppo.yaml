# @package _global_
steps: 1000000
threads: null
algo:
  policy: {hidden: [512], activation: relu}
  critic_hidden: null
  copies: 16
  rollout: 32
  epochs: 2
  batch_size: 128
  lr: 6e-4
  entropy_weight: 0.01
eval: {episodes: 30, interim_episodes: 3, greedy: false}
