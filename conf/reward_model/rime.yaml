# RIME (Cheng et al., 2024): drops labels with a high loss, and flips those with an extreme one.
defaults:
  - bradley_terry
  - _self_
  - /chosen_net@_here_
  - optional /tuned/reward_model/rime/net: ${reward_net}
  - optional /tuned/reward_model/rime: ${oc.select:tuned/reward_model,${env/family}}
  - optional /experiment/rime: ${experiment/paper}

threshold_alpha: 0.5  # the threshold is -ln(rho) + alpha * rho + an allowance; rho: top trusted loss
denoiser:
  _target_: rlhf_lab.denoisers.rime.Rime
  threshold_alpha: ${..threshold_alpha}
  threshold_beta_init: 3.0  # the allowance's weight at first
  threshold_beta_min: 1.0  # and in the end
  threshold_decay_epochs: 60  # epochs between the two
  threshold_variance: kl  # the allowance follows the spread of the losses (kl) or predictions (prob)
  flipping_tau: 0.001  # flip a label that the model gives less than this probability
  trust_sample: true  # false: drop nothing
  label_flipping: true  # false: flip nothing
trainer:
  lr_warmup: true
  weight_decay: 1.0
  max_epochs: 10
  min_epochs: 7
  max_updates: null
  stop_accuracy: 0.98
