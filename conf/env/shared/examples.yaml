# @package _global_
defaults:
  - text
  - no_policy
  - _self_
  - override /reward_model: env  # the answers are known, and most preferences would be ties
  - override /env/family: prompting

env:
  candidates: 20  # solved examples to pick from, drawn from the training questions
  shots: 2  # how many go into a prompt
  group: 2  # tries at each question, so that an annotator can compare them
  answerer:
    _target_: rlhf_lab.text.answerer.Answerer
    max_new_tokens: 32  # of an answer; only its first line counts
    url: null  # an OpenAI-compatible endpoint, such as http://localhost:8000/v1; null: a local model
    api: chat  # the endpoint's: chat or completions
    key_variable: OPENAI_API_KEY  # the environment variable that holds its key, if it needs one
    timeout: 60.0  # seconds to wait for a request
    retries: 5  # further tries after a timeout, a rate limit or a server's error
    concurrency: 4  # requests at once
algo:
  policy:
    _target_: rlhf_lab.policies.selector.Selector
    encoder: {_ref_: encoder}
    size: 128  # of the space in which questions and examples are compared
    norm: 4.0  # centre the encoder's vectors and give them this length; null: leave them
# Each round asks about the questions since the last, for as long as the budget lasts.
labels: {budget: 768, rounds: 12, every: 128, history: 128, wait_steps: 128}
eval: {times: 0}
