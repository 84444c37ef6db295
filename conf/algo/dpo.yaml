# For env=chat: direct preference optimisation (Rafailov et al., 2023), on TRL's DPOTrainer.
defaults:
  - shared/trl
  - _self_

_target_: rlhf_lab.algos.chat.DPO
lr: null  # the learning rate; null: 1e-4 with LoRA, and 1e-6 without
beta: 0.1  # higher keeps the model closer to its start
loss_type: null  # any pairwise loss of TRL's, such as ipo or apo_zero, or a list; null: sigmoid
