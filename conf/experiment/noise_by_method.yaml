# @package _global_
# Which method holds up as the noise rises? 150 runs.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(1, 11)  # first, so that more seeds can be added to the same folder
      reward_model: rime, bradley_terry, pebble
      noise_model.rate: 0.0, 0.1, 0.2, 0.3, 0.4
