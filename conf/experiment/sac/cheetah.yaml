# @package _global_
defaults: [walker]
