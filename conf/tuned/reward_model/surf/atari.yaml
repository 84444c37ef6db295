# @package _global_
reward_model:
  augmentation: {unlabelled_batch_size: 16}
