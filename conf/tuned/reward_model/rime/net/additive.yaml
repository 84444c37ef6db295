# @package _global_
# The winner of `python -m benchmarks tuning`.
reward_model:
  threshold_alpha: 1.1  # at the published 0.5, an early wrong reward drops the labels against it
  trainer: {penalty: 1.0}
