# VHRL (Saleh et al., 2020): REINFORCE on the manager's latent as well as on the worker's words.
defaults:
  - reinforce
  - _self_

manager_weight: 0.001
