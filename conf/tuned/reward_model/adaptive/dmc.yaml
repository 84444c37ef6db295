# @package _global_
reward_model:
  trainer: {penalty: 0.4}  # with dozens of inputs, there are more to rule out
