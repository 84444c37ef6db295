# @package _global_
defaults: [gym, _self_]
algo: {gamma: 0.99, n_steps: 128, ent_coef: 0.0}
