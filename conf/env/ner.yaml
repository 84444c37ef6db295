# @package _global_
# Token tagging from a few clean sentences and many noisy ones.
defaults:
  - shared/labelled
  - _self_
  - override /reward_net: tagger

env:
  _target_: rlhf_lab.envs.labelled.Tagging
  path: hausa_ner  # that public data set, a folder like it, or one CoNLL file
encoder: {layers: 4}
labels: {budget: 1000}
