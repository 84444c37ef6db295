# @package _global_
# RIME on Cheetah with 30% of labels flipped (Cheng et al., 2024).
defaults:
  - shared/cheetah
  - _self_
  - override /reward_model: rime

noise_model: {rate: 0.3}
