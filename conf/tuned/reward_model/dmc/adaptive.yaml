# @package _global_
reward_model:
  net:
    members: 8  # queries go by their disagreement
    additive: true  # a curve for each input, less a distance: it leaves the policy less to exploit
  trainer:
    penalty: 0.4  # with dozens of inputs, there are more to rule out
