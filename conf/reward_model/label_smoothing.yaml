# Cross-entropy against softened labels.
defaults:
  - bradley_terry
  - _self_
  - optional /tuned/reward_model/label_smoothing/net: ${reward_net}

trainer:
  label_smoothing: 0.1
