# @package _global_
defaults: [shared/fast_sac, shared/many_rounds, _self_]
steps: 360000
eval: {episodes: 50}
algo: {target_pessimism: 0.0}  # no episode ends in a fall
env: {train_episode_steps: 250}  # four times the starts, so that it learns to recover from each
