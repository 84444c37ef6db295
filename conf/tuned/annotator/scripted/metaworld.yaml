# @package _global_
defaults: [dmc]
