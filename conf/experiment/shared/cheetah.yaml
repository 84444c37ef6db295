# @package _global_
# Cheetah explores for less long.
defaults:
  - walker
  - _self_

env: {id: cheetah-run}
reward_model: {explore_steps: 3000}
