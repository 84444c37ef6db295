# @package _global_
defaults: [dialogue/reinforce, _self_]
algo: {lr: 3e-4, manager_lr: 3e-4}
