# @package _global_
# AWR on Hopper with the true reward (Peng et al., 2019), but with Adam in place of SGD.
defaults:
  - override /env: gym
  - override /algo: awr
  - override /reward_model: env
  - override /tuned/algo: untuned
  - override /experiment/paper: hopper

steps: 16000000
env: {id: Hopper-v5}
eval: {episodes: 32, times: 156, interim_episodes: 32}
