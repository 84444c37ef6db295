# @package _global_
reward_model:
  threshold_alpha: 1.5  # at the published 0.5, an early wrong reward drops the labels against it
