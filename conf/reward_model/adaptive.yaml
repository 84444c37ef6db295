# Estimates the noise, for each annotator, and chooses its own weight decay. It has no noise setting.
defaults:
  - bradley_terry
  - _self_

net:
  members: 4  # each holds out one fold of the labels
  additive: true
denoiser:
  _target_: rlhf_lab.labels.adaptive.Adaptive
trainer:
  _target_: rlhf_lab.rewards.cross_validation.CrossValidation
weight_decay: 16.0  # the most: it also tries a quarter and a sixteenth of this
max_passes: 40
max_updates: 40
