# @package _global_
# The winner of `python -m benchmarks tuning`.
reward_model:
  trainer: {penalty: 0.4}
