# @package _global_
reward_model:
  convexity: 0.6  # these tasks want several things at once, so most poor states are alike
