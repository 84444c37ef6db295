# The network of PEBBLE and RIME: wide, bounded by tanh, on raw inputs, with no weight decay.
defaults:
  - mlp
  - _self_

net:
  hidden: [256, 256, 256]
  tanh_output: true
  normalise: false
trainer:
  lr: 3e-4
  weight_decay: 0.0
