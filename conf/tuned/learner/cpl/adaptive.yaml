# @package _global_
defaults: [/tuned/learner/cpl/bradley_terry, _self_]
