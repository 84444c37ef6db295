# @package _global_
# A SAC that learns the field's benchmarks in minutes on one core. Each family of tasks builds on it.
algo:
  policy: {hidden: [128, 128], normalise: true}
  num_envs: 16
  n_steps: 16
  updates_per_step: 0.125
  learning_starts: 4000
  recent_steps: 20000
  gamma: 0.99
  td_steps: 5
  reward_std: 0.3  # where critic_bins=null
  cache_rewards: true
  batch_size: 128
  lr: 2e-3
  weight_decay: 0.01
  decay_lr: true
  layer_norm: true
  normalise_weights: true
  critic_bins: 41
  target_pessimism: 0.5
  policy_pessimism: 0.0
  policy_every: 2
  tau: 0.08
  target_every: 2
  temperature: 0.01
  target_entropy: -0.5
