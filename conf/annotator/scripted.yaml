# Prefers the segment with the higher true return, then errs as noise_model says.
defaults:
  - _self_
  - optional /tuned/annotator/scripted: ${env/family}

_target_: rlhf_lab.annotators.scripted.ScriptedAnnotator
ground_truth: {_ref_: ground_truth}
noise_model: {_ref_: noise_model}
vetted: 0  # how many of the first answers are checked, and so are right and known to be
