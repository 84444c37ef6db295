# Trains on noisy labels through a confusion matrix, counted on vetted ones (Hedderich et al., 2020).
defaults:
  - bradley_terry
  - _self_
  - override family: confusion

denoiser:
  _target_: rlhf_lab.denoisers.confusion.Confusion
  annotator: {_ref_: annotator}
  estimate: subset  # count on the vetted items (subset), or on all of train_clean (full), as an oracle
  io: false  # for tags: count B-X and I-X as one
  smoothing: 1.0  # raise the matrix's entries to this power; the paper's smoothing is 0.8
