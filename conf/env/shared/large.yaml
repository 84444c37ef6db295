# @package _global_
# For dozens of inputs. Every method asks where its members disagree, as RIME and PEBBLE do.
defaults:
  - override /reward_net: additive
  - override /sampler: disagreement
