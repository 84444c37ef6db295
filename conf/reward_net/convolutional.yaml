# For pictures: the convolutions of Christiano et al. (2017), before the MLP.
defaults:
  - mlp
  - _self_

trainer:
  lr: 3e-4
  weight_decay: 0.1
  batch_size: 8
  max_updates: 100
