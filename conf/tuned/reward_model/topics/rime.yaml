# @package _global_
defaults: [topics/bradley_terry]
