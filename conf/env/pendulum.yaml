# Swing a pendulum up and hold it. Random actions score about -1200, a good policy -150.
defaults:
  - gym
  - shared/small@_global_
  - _self_
  - override family: pendulum

id: Pendulum-v1  # the Gymnasium id
