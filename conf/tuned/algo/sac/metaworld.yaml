# @package _global_
defaults: [dmc, _self_]
steps: 200000
env: {train_episode_steps: 100}  # of an episode's 250, so that it sees more starts
