# Dr. DPO (Wu et al., 2024): a label counts for less, the higher its loss is in its batch.
defaults:
  - bradley_terry
  - _self_

denoiser:
  _target_: rlhf_lab.denoisers.robust_losses.DrDPO
  temperature: 1.0  # the larger it is, the nearer the plain mean
