# @package _global_
# RIME on Quadruped with 30% of labels flipped (Cheng et al., 2024).
defaults:
  - shared/quadruped
  - _self_
  - override /reward_model: rime

noise_model: {rate: 0.3}
