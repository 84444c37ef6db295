# @package _global_
# The winner of `python -m benchmarks tuning`.
reward_model:
  trainer: {penalty: 3.0}  # with dozens of inputs, there are many to rule out
