# @package _global_
defaults: [prompting/ppo]
