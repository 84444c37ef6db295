# For a file of preferences: a linear head on an encoder, which exports as a Hugging Face model.
defaults:
  - classifier
  - _self_

net:
  _target_: rlhf_lab.nets.scorer.Scorer
trainer:
  weight_decay: 3.0
  batch_size: 32
