# @package reward_model
# Estimates the noise, for each annotator, and chooses its own regularisation. It has no noise setting.
defaults:
  - bradley_terry
  - _self_
  - /chosen_net@_here_
  - optional /tuned/reward_model/adaptive/net: ${reward_net}
  - optional /tuned/reward_model/adaptive: ${oc.select:tuned/reward_model,${env/family}}
  - override family: adaptive

denoiser:
  _target_: rlhf_lab.denoisers.adaptive.Adaptive
trainer:
  _target_: rlhf_lab.rewards.cross_validation.CrossValidation
  penalty: 0.1  # the most for a sparse network, with 1,000 labels. It also tries 1/4 and 1/16 of it
  weight_decay: 8.0  # the same for any other network
  batch_size: 64
  max_epochs: 40
  max_updates: 40
