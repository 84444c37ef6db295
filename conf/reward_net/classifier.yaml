# For classes: a linear head on a text encoder.
defaults:
  - mlp
  - _self_

net:
  _target_: rlhf_lab.nets.text.Classifier
  members: 1  # each has a batch of its own, which a fine-tuned encoder must read
  hidden: []
trainer:
  lr: 1e-3
  lr_warmup: false
  weight_decay: 1.0
  batch_size: 16
  max_epochs: 1
  min_epochs: 1
  max_updates: null
  max_grad_norm: 1.0
