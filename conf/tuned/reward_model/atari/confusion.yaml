# @package _global_
defaults: [atari/bradley_terry]
