# @package _global_
reward_model:
  net: {members: 4}  # each holds out one fold of the labels
  trainer: {weight_decay: 16.0}
