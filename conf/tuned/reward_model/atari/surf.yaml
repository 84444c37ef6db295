# @package _global_
defaults: [atari/bradley_terry, _self_]
reward_model: {unlabelled_batch_size: 16}
