# Each member trains on the labels that another finds easiest (Han et al., 2018).
defaults:
  - bradley_terry
  - _self_
  - optional /tuned/reward_model/co_teaching: ${oc.select:tuned/reward_model,${env/family}}

denoiser:
  _target_: rlhf_lab.denoisers.co_teaching.CoTeaching
  max_drop_rate: 0.3  # the share that a member goes without in the end
  ramp_epochs: 60  # over which it grows to that
  momentum: 0.0  # of the moving loss of each label; 0: the current loss
