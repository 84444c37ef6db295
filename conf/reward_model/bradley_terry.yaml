# Believes every label, and relies on strong regularisation. The other learned rewards build on it.
defaults:
  - _self_
  - /chosen_net@_here_
  - optional /tuned/reward_model/bradley_terry/net: ${reward_net}
  - optional /tuned/reward_model/bradley_terry: ${oc.select:tuned/reward_model,${env/family}}

_target_: rlhf_lab.rewards.learned.LearnedReward
labels: {_ref_: labels}
denoiser:
  _target_: rlhf_lab.denoisers.base.Denoiser
trainer:
  _target_: rlhf_lab.rewards.trainer.RewardTrainer
  net: {_ref_: reward_model.net}
  denoiser: {_ref_: reward_model.denoiser}
  lr: 3e-3  # the learning rate
  lr_warmup: false  # raise it from 0 at the start
  lr_warmup_unit: epoch  # what that counts: epoch, as RIME does, or update
  weight_decay: 8.0  # AdamW's
  penalty: 0.0  # of an L2 penalty and, for a sparse network, a group lasso; it falls beyond 1,000 labels
  batch_size: 128  # pairs in an update, for each member
  max_epochs: 30  # in a round
  min_epochs: 1  # before a round may stop early
  max_updates: 30  # in a round; null: no limit
  stop_accuracy: 1.0  # a round stops once its training accuracy is above this
  max_grad_norm: null  # null: no clipping
  label_smoothing: 0.0  # train towards (1 - this, this) instead of (1, 0)

explore: ${.warm_start}  # serve state entropy as the reward before the first labels
explore_steps: null  # for how long; null: a tenth of the run
reset_critic: false  # then start the algorithm's critics afresh
warm_start: false  # meanwhile, fit the reward to state entropy
warm_start_updates: 300  # in all
warm_start_batch_size: 256  # steps in each
convexity: 0.0  # serve exp(this * the reward's standard score), on a task that does not end; 0: the reward
