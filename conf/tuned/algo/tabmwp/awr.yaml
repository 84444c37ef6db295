# @package _global_
defaults: [prompting/awr]
