# @package _global_
# Quadruped gets more labels, less often.
defaults:
  - walker
  - _self_

env: {id: quadruped-walk}
labels: {budget: 4000, every: 30000}
algo: {lr: 1e-4}
