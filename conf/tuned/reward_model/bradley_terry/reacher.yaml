# @package _global_
reward_model:
  trainer: {weight_decay: 1.0, max_updates: 100}
