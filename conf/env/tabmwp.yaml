# @package _global_
# Pick examples for TabMWP's problems about tables. Small models only guess at them.
defaults:
  - shared/examples
  - _self_

steps: 320
env:
  _target_: rlhf_lab.envs.prompting.TabMWP
  path: tabmwp/problems_dev1k.json  # training problems: that public file, or one like it
  test_path: tabmwp/problems_test1k.json  # null: hold a fifth out
  solutions: false  # show the examples' working (the paper's TQ-SA), not only the answer (TQ-A)
  questions: 160  # to train on; null: all
  answerer:
    name: google/flan-t5-small  # a Hugging Face model or a folder; with a url, the name it has there
encoder: {max_tokens: 256}
