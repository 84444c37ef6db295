# @package _global_
# A transformer reward model from a file of preferences. A step is an epoch.
defaults:
  - shared/text
  - shared/no_rounds
  - shared/columns
  - _self_
  - override /noise_model: none
  - override /annotator: file
  - override /algo: greedy
  - override /reward_net: scorer
  - override /env/family: text_preferences

steps: 10
env:
  _target_: rlhf_lab.envs.text_preferences.PreferenceEnv
  encoder: {_ref_: encoder}
  path: ???  # JSON Lines, JSON, CSV, TSV, Parquet or Excel; a folder or glob of them; a Hub name
  test_path: null  # a file to score on; null: hold out some of the prompts
  test_share: 0.2  # of the prompts
  clean: 0  # how many of the file's first votes have been checked
  checked: null  # an audit's folder, or any table of row and winner
labels:
  _target_: rlhf_lab.queries.epochs.Epochs
  annotator: {_ref_: annotator}
  budget: null  # the most votes to train on; null: all
  subsample: all  # votes in an epoch
  together: false  # true: train on checked and other votes at once, not in turn
encoder:
  max_tokens: 256
  reward_format: null  # plain, chat, text or pair; auto: the model's own; null: plain, but a reward model keeps its own
eval: {episodes: null, times: 5, interim_episodes: 1000, labels: 2000}
