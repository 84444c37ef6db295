# Run forwards. Doing nothing scores 0. Needs the mujoco extra.
defaults:
  - gym
  - shared/small@_global_
  - _self_
  - override family: halfcheetah

id: HalfCheetah-v5  # the Gymnasium id
