# @package _global_
defaults:
  - _self_
  - override /reward_net: response
  - override /sampler: uniform

threads: null
encoder:
  _target_: rlhf_lab.text.encoder.EncoderChoice
  name: sentence-transformers/all-MiniLM-L6-v2  # any Hugging Face encoder, or a folder
  fine_tune: false  # false: frozen, with its features cached on disk
  tune_embeddings: false  # also fine-tune the word embeddings, which are most of the weights
  lr: 5e-5  # of a fine-tuned encoder
  layers: null  # use only the first so many; 0: the embeddings alone; null: all
  pooling: mean  # a text's vector: the mean of its tokens', or the first
  max_tokens: 100  # longer texts are cut; longer sentences to tag are read in pieces
