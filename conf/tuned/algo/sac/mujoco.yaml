# @package _global_
defaults: [shared/fast_sac, shared/many_rounds, _self_]
steps: 360000
eval: {episodes: 50}
