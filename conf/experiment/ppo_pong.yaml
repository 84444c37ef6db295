# @package _global_
# PPO on Pong with the true reward, at the settings of Flax's example (Schulman et al., 2017).
defaults:
  - override /env: atari
  - override /algo: ppo
  - override /reward_model: env
  - override /experiment/paper: pong

steps: 40000000
eval: {times: 200, interim_episodes: 1}
