# @package _global_
# For a reward that is a simple function of few inputs. On others, a method that drops labels can
# settle for the simple part, so an unknown task gets the plain MLP.
defaults:
  - override /reward_net: sparse
