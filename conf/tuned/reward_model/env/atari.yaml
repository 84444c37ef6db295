# @package _global_
reward_model: {sign_only: true}
