# @package _global_
# People, in a browser, at the address that the run prints.
defaults:
  - _self_
  - override /noise_model: none

annotator:
  _target_: rlhf_lab.annotators.human.annotator.HumanAnnotator
  env: {_ref_: env}
  ground_truth: {_ref_: ground_truth}
  noise_model: {_ref_: noise_model}
  instruction: null  # tells people what "better" means; null: a default for the task
  batch: 20  # the fewest pairs asked at a time; smaller rounds are joined
  repeats: false  # true: a pair may come again, or have two sides that look the same
  host: 127.0.0.1  # this machine alone; 0.0.0.0: your network too
  port: null  # null: a resumed run's own; or 8642 if it is free, and else any
  wait: first  # training waits for the first label, or for all of each round's
labels: {budget: 200}
steps: 3200000  # long enough for a person to keep up
