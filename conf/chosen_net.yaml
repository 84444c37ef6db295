# Brings the keys of reward_net=NAME into a method. One that sets the trainer's keys lists this
# after itself, so that a network's own learning rate and schedule hold for every method.
defaults:
  - reward_net/${reward_net}@_here_
