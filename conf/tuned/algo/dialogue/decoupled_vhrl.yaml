# @package _global_
defaults: [dialogue/reinforce, _self_]
algo: {lr: 1e-6}
