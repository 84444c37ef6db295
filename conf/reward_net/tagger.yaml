# For tags: an MLP on each word's features.
defaults:
  - classifier
  - _self_

net:
  hidden: [128]  # a linear head on centred features is slow to learn how common O is
trainer:
  lr: 3e-3
