# @package _global_
defaults: [pendulum, _self_]
steps: 40000
algo: {gamma: 0.9}
