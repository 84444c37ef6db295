# Three small MLPs. The other networks build on this file.
net:
  _target_: rlhf_lab.nets.ensemble.RewardEnsemble
  encoder: {_ref_: encoder}
  members: 3  # networks in the ensemble
  hidden: [32, 32]  # layer widths
  tanh_output: false  # bound each reward to (-1, 1), as the papers do
  normalise: true  # standardise vector inputs by their statistics before the first labels
  sparse: false  # for vectors: favour simple functions of few inputs; it works best with a penalty
