# @package _global_
defaults: [shared/fast_sac, shared/many_rounds, _self_]
steps: 360000
eval: {episodes: 50}
algo: {gamma: 0.985}  # a step is shorter here than in DeepMind Control's Walker
