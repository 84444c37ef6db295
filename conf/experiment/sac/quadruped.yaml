# @package _global_
defaults: [walker, _self_]
algo: {lr: 1e-4}
