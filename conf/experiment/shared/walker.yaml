# @package _global_
# What RIME and PEBBLE share on Walker. The other tasks change a few values.
defaults:
  - override /env: dmc
  - override /algo: sac
  - override /reward_net: pebble
  - override /sampler: disagreement
  - override /tuned/algo: untuned  # the papers' SAC, not our fast one
  - override /tuned/reward_model: untuned
  - override /experiment/paper: walker

steps: 1000000
threads: null
env: {segment_steps: 50}
eval: {episodes: 10, times: 100, interim_episodes: 10}
labels:
  budget: 1000
  rounds: 10
  every: 20000
  history: 100000  # the latest 100 episodes
reward_model:
  trainer: {max_epochs: 50}
  explore_steps: 10000  # the first 1,000 are random, and a warm start waits for them
  warm_start_batch_size: ${oc.select:algo.batch_size,1024}
