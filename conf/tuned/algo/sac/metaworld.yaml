# @package _global_
defaults: [dmc, _self_]
steps: 200000
env: {train_episode_steps: 100}  # the rest of an episode only holds the object in place
