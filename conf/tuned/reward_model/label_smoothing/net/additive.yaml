# @package _global_
# The winner of `python -m benchmarks tuning`.
reward_model:
  trainer: {label_smoothing: 0.25, penalty: 1.0}
