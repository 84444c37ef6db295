# The settings of the denoiser and the trainer sit on their parent.
defaults: [rime, _self_]
denoiser:
  _target_: picky.Counting
trainer:
  _target_: picky.Patient
first: 100
factor: 2
max_passes: 2
min_passes: 1
threshold_alpha: 0.7
label_margin: 0.05
