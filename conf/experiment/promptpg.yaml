# @package _global_
# PromptPG (Lu et al., 2023). It used GPT-3: name a capable model with env.answerer.name and .url.
defaults:
  - shared/paper_selector
  - override /env: tabmwp
  - override /algo: reinforce
  - _self_

steps: 3200
env: {solutions: true}
algo: {standardise: false, ent_coef: 0.0}
