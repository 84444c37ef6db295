# @package _global_
# DeepMind Control's swing-up in seconds. An action lasts 8 steps, as in PlaNet (Hafner et al., 2019),
# and earns the last one's reward, so a return is an eighth of the usual figure.
defaults:
  - override /env: dmc
  - override /reward_net: sparse
  - override /sampler: promising
  - override /tuned/reward_model: untuned
  - override /experiment/paper: swingup

steps: 72000
env:
  id: cartpole-swingup
  segment_steps: 10
  episode_steps: 125
  kwargs: {frame_skip: 8}
labels: {budget: 2000}
eval: {episodes: 10}
