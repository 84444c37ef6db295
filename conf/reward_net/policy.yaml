# For algo=cpl: policies, which score a segment by the log-probability of its actions.
defaults:
  - mlp
  - _self_

net:
  _target_: rlhf_lab.nets.policy_ensemble.PolicyEnsemble
  members: 4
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
