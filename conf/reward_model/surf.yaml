# SURF (Park et al., 2022): PEBBLE with cropped segments and pseudo-labelled pairs.
defaults:
  - pebble
  - _self_
  - optional /tuned/reward_model/surf: ${oc.select:tuned/reward_model,${env/family}}

augmentation:
  _target_: rlhf_lab.rewards.surf.Surf
  labels: {_ref_: labels}
  net: {_ref_: reward_model.net}
  crop_share: 0.1  # crops are up to this much shorter or longer than a segment
  unlabelled_ratio: 10  # unlabelled pairs for each labelled one
  unlabelled_batch_size: 128  # of them in an update, for each member; the paper has 512
  confidence: 0.99  # that a member needs to label a pair itself
  unlabelled_weight: 1.0  # of the loss on those
trainer:
  augmentation: {_ref_: reward_model.augmentation}
  max_epochs: 20
  stop_accuracy: 1.0
