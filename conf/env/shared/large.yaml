# @package _global_
# For dozens of inputs.
defaults:
  - override /reward_net: additive
