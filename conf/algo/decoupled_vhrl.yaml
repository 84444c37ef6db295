# Decoupled VHRL: the worker and the manager take turns, each with parameters of its own.
defaults:
  - vhrl
  - _self_
  - optional /tuned/algo/decoupled_vhrl: ${oc.select:tuned/algo,${env/family}}

manager_lr: 1e-4
