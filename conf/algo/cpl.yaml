# @package _global_
# Contrastive preference learning (Hejna et al., 2024), for env=offline: the policy itself is fitted
# to the labels, by the reward model's denoiser and trainer. `steps` counts rounds of fitting.
defaults:
  - /env/shared/no_rounds
  - _self_
  - override /reward_net: policy

steps: 9
algo:
  _target_: rlhf_lab.algos.cpl.CPL
  policy:
    _target_: rlhf_lab.policies.ensemble.EnsemblePolicy
    net: {_ref_: reward_model.net}
  net: {_ref_: reward_model.net}
  env: {_ref_: env}
  annotator: {_ref_: annotator}
  bc_updates: 1000  # of behaviour cloning, which is the first step; 0: none
  bc_batch_size: 256  # steps in each, for each member
  bc_lr: 3e-3  # their learning rate
labels:
  _target_: rlhf_lab.queries.epochs.Epochs
  annotator: {_ref_: annotator}
  budget: null  # the most labels to train on; null: all
  subsample: all  # labels in a round
  together: true  # false: train on checked and other labels in turn
