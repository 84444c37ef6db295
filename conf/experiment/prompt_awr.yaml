# @package _global_
# DI-engine's AWR for picking examples. Name a capable model with env.answerer.name and .url.
defaults:
  - shared/paper_selector
  - override /env: tabmwp
  - override /algo: awr
  - _self_

steps: 1600
env: {questions: 80, candidates: 16}
algo: {standardise: false, temperature: 1.0, buffer_iterations: 1, policy_updates: 2, batch_size: 10}
