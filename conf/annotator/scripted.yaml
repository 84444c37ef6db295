# Prefers the segment with the higher true return, then errs as noise_model says.
_target_: rlhf_lab.annotators.scripted.ScriptedAnnotator
