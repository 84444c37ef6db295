# @package _global_
defaults: [/tuned/learner/cpl/bradley_terry, _self_]
reward_model:
  net: {contrastive_bias: 0.6}
