# Gymnasium's MuJoCo tasks. Needs the mujoco extra.
defaults:
  - gym
  - shared/large@_global_
  - _self_
  - override family: mujoco
  - override /sampler@_global_.sampler: disagreement

id: Hopper-v5  # or Walker2d-v5, HalfCheetah-v5, Ant-v5 and so on
