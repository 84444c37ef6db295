# @package _global_
# Text classification from a few clean labels and many noisy ones.
defaults:
  - shared/labelled
  - _self_

env:
  _target_: rlhf_lab.envs.labelled.Topics
  path: hausa_newsclass  # that public data set, a folder like it, or one file
  text_column: null  # null: text, title, sentence or the like
  label_column: null  # null: label, class, topic or the like
encoder:
  layers: 0  # frozen, and on a language that it hardly knows, deeper layers add nothing
