# @package _global_
# PEBBLE (Lee et al., 2021) as RIME's baseline on button-press, with 30% of labels flipped.
defaults:
  - shared/button_press
  - _self_
  - override /reward_model: pebble

noise_model: {rate: 0.3}
