# @package _global_
reward_model:
  learner_steps: 100000  # fitted to recent steps alone, it pushes a good policy off the upright
