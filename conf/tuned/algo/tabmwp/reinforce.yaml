# @package _global_
defaults: [prompting/reinforce]
