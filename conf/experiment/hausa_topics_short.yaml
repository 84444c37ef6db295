# @package _global_
# Fine-tunes XLM-RoBERTa on Hausa news topics in minutes on a CPU: fewer epochs, smaller batches.
defaults:
  - override /env: topics

steps: 7
encoder:
  fine_tune: true
  layers: null
  lr: 2e-5  # at the paper's 5e-5, batches this small can collapse to one class
