# Prefers the longer text, whatever it says.
length:
  _target_: rlhf_lab.labels.uneven.LengthBias
rate: 0.2  # the chance that length decides
