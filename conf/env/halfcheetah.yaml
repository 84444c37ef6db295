# Run forwards. Doing nothing scores 0. Needs the mujoco extra.
defaults:
  - gym
  - _self_

id: HalfCheetah-v5  # the Gymnasium id
