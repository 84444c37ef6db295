# @package _global_
defaults: [reacher/bradley_terry]
