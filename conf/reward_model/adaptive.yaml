# Estimates the noise, for each annotator, and chooses its own regularisation. It has no noise setting.
defaults:
  - bradley_terry
  - _self_

net:
  members: 4  # each holds out one fold of the labels
  hidden: [16, 16]
  sparse: true
denoiser:
  _target_: rlhf_lab.labels.adaptive.Adaptive
trainer:
  _target_: rlhf_lab.rewards.cross_validation.CrossValidation
weight_decay: 0.0
penalty: 0.1  # for 1,000 labels. It also tries a quarter and a sixteenth of this and of weight_decay
batch_size: 64
max_passes: 40
max_updates: 40
