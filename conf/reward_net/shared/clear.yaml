# @package _global_
# A method takes the chosen network's keys in under reward_model. This drops the other copy.
reward_net: null
