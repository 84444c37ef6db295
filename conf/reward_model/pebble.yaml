# PEBBLE (Lee et al., 2021): explores first, then fits every label with no regularisation.
defaults:
  - bradley_terry
  - _self_
  - /chosen_net@_here_

trainer:
  weight_decay: 0.0
  penalty: 0.0
  max_epochs: 50
  max_updates: null
  stop_accuracy: 0.97
explore: true
reset_critic: ${.explore}
