# Decoupled VHRL: the worker and the manager take turns, each with parameters of its own.
defaults:
  - vhrl
  - _self_

manager_lr: 1e-4
