# @package _global_
defaults: [dialogue/reinforce]
