# @package _global_
# Tunes a chat model, or a large reward model, on a file of preferences. A step is one update.
defaults:
  - shared/no_rounds
  - shared/columns
  - _self_
  - override /noise_model: none
  - override /annotator: file
  - override /algo: dpo
  - override /reward_model: adaptive

steps: null  # as many as algo.epochs take
threads: null
env:
  _target_: rlhf_lab.envs.chat.Chat
  model: HuggingFaceTB/SmolLM2-135M-Instruct  # any causal Hugging Face model or adapter, or a folder
  path: ???  # JSON Lines, JSON, CSV, TSV, Parquet or Excel; a folder or glob of them; a Hub name
  test_path: null  # a file to score on; null: hold out some of the prompts
  test_share: 0.1  # of the prompts
  checked: null  # an audit's folder, or any table of row and winner
  max_tokens: 1024  # of a prompt and its response together
  samples: 200  # held-out prompts that the tuned and the base model answer in the end
  max_new_tokens: 128  # of each of those replies
  temperature: 0.7  # at which they are sampled
  judge: null  # compares them: a reward model or a language model; null: no win rate
  judge_url: null  # the OpenAI-compatible endpoint that serves the judge; null: run it here
  opinion:  # a second opinion on the votes to train on, for reward_model=adaptive
    scores: null  # two columns that score each row's responses, as in [score_chosen,score_rejected]
    judge: null  # a reward model or a language model
    judge_url: null  # the OpenAI-compatible endpoint that serves it; null: run it here
labels:
  _target_: rlhf_lab.queries.epochs.Epochs
  annotator: {_ref_: annotator}
  budget: null  # the most votes to train on; null: all
eval: {episodes: null, times: 4, interim_episodes: 200}  # an episode is a held-out vote
