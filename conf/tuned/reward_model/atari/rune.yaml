# @package _global_
defaults: [bradley_terry]
