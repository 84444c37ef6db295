# @package _global_
# Cheetah explores for less long.
defaults:
  - walker
  - _self_
  - override /experiment/paper: cheetah

env: {id: cheetah-run}
reward_model: {explore_steps: 3000}
