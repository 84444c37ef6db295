# @package _global_
reward_model: {weight_decay: 1.0, max_updates: 100}
