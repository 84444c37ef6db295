# For env=chat: trains a language model as a reward model, on TRL's RewardTrainer.
defaults:
  - shared/trl
  - _self_

_target_: rlhf_lab.algos.chat.RewardTraining
lr: null  # the learning rate; null: 3e-4 with LoRA, and 1e-5 without
reward_format: null  # plain, chat or text; auto: the model's own; null: plain, but a reward model keeps its own
