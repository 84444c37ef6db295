# @package _global_
# A small VHRED talks with a frozen copy of itself. The first run pre-trains it, in a few minutes.
defaults:
  - shared/text
  - shared/no_policy
  - _self_
  - override /env/family: dialogue

steps: 8640
env:
  _target_: rlhf_lab.envs.dialogue.env.Dialogue
  path: dailydialog  # that public data set, or a file of conversations
  encoding: null  # of your files, such as cp1251; null: detect it
  checkpoint: null  # start from this saved model, or this run's, instead of pre-training
  turns: 3  # the bot's, in a conversation
  partner: previous  # the user's line that a reply is compared with: previous or next
  rewards:  # weights. 0: only logged; null: off. Your own: polite: {function: my.polite, weight: 1}
    question: 1.0  # asks who, what, why, where, when or how
    conversation_repetition: 1.0  # minus the words that it has used before
    utterance_repetition: 1.0  # minus the words repeated within the reply
    you: 0.0  # how often it says "you"
    bot_response_length: 0.0  # in words
    word_similarity: 0.0  # words shared with the user's line
    toxicity: null  # minus the chance that the reply is toxic
    bot_deepmoji: null  # the reply's sentiment
    user_deepmoji: null  # that of the user's answer to it
    deepmoji_coherence: null  # how alike the reply and the user's line are in emotion,
    infersent_coherence: null  # in meaning, by one sentence encoder,
    USE_similarity: null  # by another,
    word2vec_coherence: null  # and in their mean word vectors
  models:  # Hugging Face names or folders, loaded only for rewards that are on
    _target_: rlhf_lab.envs.dialogue.model_rewards.ModelRewards
    toxicity: facebook/bart-large-mnli  # a classifier, or an NLI model to ask zero-shot
    toxic_label: toxic  # the label to take from it
    emotion: distilbert/distilbert-base-uncased-finetuned-sst-2-english  # for the deepmoji rewards
    valences: {positive: 1.0, negative: -1.0}  # of its labels; any other has 0
    infersent: sentence-transformers/all-mpnet-base-v2  # any encoder
    use: sentence-transformers/all-MiniLM-L6-v2  # any encoder
    word_vectors: sentence-transformers/all-MiniLM-L6-v2  # any encoder, for its input embeddings
  pretraining:
    _target_: rlhf_lab.envs.dialogue.pretraining.Pretraining
    seed: 0  # apart from the run's, so that all runs start from one cached model
    vocabulary: 5000  # the commonest words
    min_count: 2  # that occur at least this often
    embedding: 128  # the width of a word
    encoder: 96  # of the line encoder, in each direction
    hidden: 256  # of the context, the prior and the decoder
    latent: 32  # of the manager's choice
    max_tokens: 30  # of a line
    max_lines: 10  # of a conversation to pre-train on
    context: 5  # the latest lines, which a reply is based on
    updates: 700  # one pass over DailyDialog
    batch_size: 16  # conversations in each
    lr: 3e-3  # falls to 0 over the last 40%
    anneal_updates: 200  # the KL's weight rises to 1 over these
    free_nats: 1.5  # of KL a line cost nothing, which keeps the latent in use
algo:
  policy:
    _target_: rlhf_lab.policies.dialogue.DialoguePolicy
    reparameterise: ${oc.select:..reparameterise,false}  # the words' gradient also reaches the prior; for on-policy updates only
encoder: {layers: 2}
# Labels keep coming, on recent conversations, since the policy soon finds a learned reward's flaws.
labels: {every: 768, history: 1536, wait_steps: 0}
eval: {greedy: false, times: 0}
