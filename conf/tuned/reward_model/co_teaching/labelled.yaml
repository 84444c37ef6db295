# @package _global_
reward_model:
  net: {members: 3}  # which teach each other
