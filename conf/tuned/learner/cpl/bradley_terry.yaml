# @package _global_
reward_model:
  net:
    members: 4
    hidden: [32, 32]
    temperature: 0.3  # a segment's score is this times its summed log-probabilities
    contrastive_bias: 0.5  # the loser's score counts for this much; below 1, it stays near the data
  trainer:
    lr: 3e-3
    lr_warmup: false
    weight_decay: 0.0
    batch_size: 256
    max_epochs: 2  # passes over the labels in a step of the run
    min_epochs: 1
    max_updates: null
    stop_accuracy: 1.0
