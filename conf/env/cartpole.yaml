# Balance a pole for up to 500 steps. Episodes end early, so a constant reward solves it.
defaults:
  - gym
  - shared/small@_global_
  - _self_
  - override family: cartpole

id: CartPole-v1  # the Gymnasium id
