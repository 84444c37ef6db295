# @package _global_
defaults: [shared/fast_sac, shared/many_rounds, _self_]
steps: 360000
labels: {candidates: 50}
eval: {episodes: 50}
algo: {gamma: 0.995}  # or a fast run that ends in a fall is worth more than a steady one
