# Move an arm's tip to a target. Doing nothing scores -12. Needs the mujoco extra.
defaults:
  - gym
  - shared/small@_global_
  - _self_
  - override family: reacher

id: Reacher-v5  # the Gymnasium id
