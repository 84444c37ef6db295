# @package _global_
defaults:
  - text
  - no_rounds
  - _self_
  - override /noise_model: none
  - override /annotator: file
  - override /algo: greedy
  - override /reward_net: classifier
  - override /env/family: labelled

steps: 30
env:
  clean: 100  # the first so many items of train_clean keep their clean labels; null: all
  # The noisy items: train_noisy (noisy); the rest of train_clean, with its noisy labels (paired)
  # or its clean ones (clean); or none. auto: clean with a noise_model, else the first that exists.
  pool: auto
  dev_items: null  # the first so many pick the epoch to keep; null: a seventh of clean, at least 10
  encoding: null  # of your files, such as cp1251; null: detect it
labels:
  _target_: rlhf_lab.queries.epochs.Epochs
  annotator: {_ref_: annotator}
  budget: null  # the most items to use, clean ones included; null: all
  subsample: null  # noisy items in an epoch; null: as many as there are clean ones
encoder:
  name: FacebookAI/xlm-roberta-base
eval: {episodes: null, times: 0, labels: 300}
