# @package _global_
# Quadruped gets more labels, less often.
defaults:
  - walker
  - _self_
  - override /experiment/paper: quadruped

env: {id: quadruped-walk}
labels: {budget: 4000, every: 30000}
