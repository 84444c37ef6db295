# @package _global_
# Meta-World gets many small rounds.
defaults:
  - walker
  - _self_
  - override /env: metaworld
  - override /experiment/paper: button_press

env: {action_repeat: 1}
labels: {budget: 20000, rounds: 200, every: 5000, history: 50000}
reward_model:
  trainer: {max_epochs: 10}
