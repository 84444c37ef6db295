# Conservative DPO (Mitchell, 2023): label smoothing, by the name that it has for chat models.
defaults:
  - label_smoothing
