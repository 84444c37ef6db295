# A small MLP beside a linear path, with a gate on each input. For a few inputs.
defaults:
  - mlp
  - _self_

net:
  members: 4
  hidden: [16, 16]
  sparse: true
