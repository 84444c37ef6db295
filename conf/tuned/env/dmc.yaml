# @package _global_
# The keys of env=dmc that an algorithm or an annotator may change.
env:
  segment_steps: 50  # the length of each segment in a pair
  train_episode_steps: null  # a shorter time limit in training, which then sees more starting states
