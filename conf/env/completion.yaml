# @package _global_
# A causal language model completes prompts. By default, the scripted annotator likes praise.
defaults:
  - shared/text
  - shared/no_policy
  - _self_
  - override /env/family: completion

steps: 768
env:
  _target_: rlhf_lab.envs.completion.Completion
  model: distilbert/distilgpt2  # any causal Hugging Face model, or a folder
  judge: distilbert/distilbert-base-uncased-finetuned-sst-2-english  # a classifier, an NLI model or a reward model
  judge_format: auto  # how a reward model reads a prompt and a completion: plain, chat, text or pair
  label: positive  # the true reward is the judge's probability of this
  path: null  # a file of prompts or conversations; null: 240 openings of reviews. A fifth is held out
  prompt_column: null  # null: prompt, text, question or instruction
  encoding: null  # of your files, such as cp1251; null: detect it
  max_prompt_tokens: 128  # a longer prompt keeps its end, or its latest turns
  max_new_tokens: 16  # of a completion
  group: 4  # completions of each prompt, so that an annotator can compare them
algo:
  policy:
    _target_: rlhf_lab.policies.language_model.LanguageModel
    temperature: 0.7  # of sampling, and so of the policy that is trained
    chat_template: true  # put a prompt into the model's, if it has one
    lora_rank: null  # train adapters of this rank (the lora extra); null: the model itself
    tune_embeddings: false  # without LoRA: also train the input and output embeddings
labels: {budget: 600, rounds: 12, wait_steps: 0}
eval: {episodes: 200, greedy: false, times: 0}
