# @package _global_
defaults:
  - _self_
  - override /reward_net: convolutional
  - override /sampler: uniform

steps: 1000000
threads: null
