# For written answers and picked examples: MLPs on a text encoder's features.
defaults:
  - mlp
  - _self_

net:
  _target_: rlhf_lab.nets.text.ResponseEnsemble
