# PDEIL (Liu et al., 2021): a reward from demonstrations, with no labels.
defaults:
  - _self_
  - optional /tuned/reward_model/pdeil: ${oc.select:tuned/reward_model,${env/family}}

_target_: rlhf_lab.rewards.pdeil.PDEIL
net:
  _target_: rlhf_lab.rewards.pdeil.DensityRatio
  alpha: 0.5  # the expert's share of the denominator; less lowers bias and raises variance
demonstrations: ???  # an .npz file, a public file's name, or a Minari data set's folder or id
learner_steps: 2048  # the latest steps, to which the learner's density is fitted
classifier_steps: 4000  # the most demonstrated steps that the SVM for discrete actions sees
