# Among pairs of segments that both look good, those on which the members disagree most.
_target_: rlhf_lab.queries.samplers.Promising
by:
  _target_: rlhf_lab.queries.samplers.Disagreement
