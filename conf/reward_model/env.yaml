# The environment's true reward: the ceiling for any learned one.
defaults:
  - _self_
  - optional /tuned/reward_model/env: ${oc.select:tuned/reward_model,${env/family}}

_target_: rlhf_lab.rewards.fixed.TrueReward
ground_truth: {_ref_: ground_truth}
sign_only: false  # train on -1, 0 or 1, as is usual for Atari
