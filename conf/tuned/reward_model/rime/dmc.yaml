# @package _global_
reward_model:
  threshold_alpha: 1.1  # at the published 0.5, an early wrong reward drops the labels against it
  trainer: {penalty: 0.3}  # with dozens of inputs, there are many to rule out
