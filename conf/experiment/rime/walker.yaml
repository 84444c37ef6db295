# @package _global_
reward_model:
  warm_start: true
  warm_start_updates: 45000
  trainer:
    min_epochs: 17
