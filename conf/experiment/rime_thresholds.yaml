# @package _global_
# How much does RIME's threshold matter at each noise rate? 100 runs.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(1, 6)  # first, so that more seeds can be added to the same folder
      reward_model.threshold_alpha: 0.125, 0.25, 0.5, 1.0, 2.0
      noise_model.rate: 0.1, 0.2, 0.3, 0.4
