# A curve for each input, less a distance: with dozens of inputs, it leaves the policy less to exploit.
defaults:
  - sparse
  - _self_

net:
  members: 8  # enough for queries to go by their disagreement
  additive: true
