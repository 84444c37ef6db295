# @package _global_
reward_model:
  trainer: {weight_decay: 1.6}
