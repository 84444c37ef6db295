format: 1
config:
  seed: 0
  device: cpu
  threads: 1
  tf32: false
  bfloat16: false
  compile: false
  steps: 4
  resume: null
  checkpoint_seconds: null
  reward_network: rlhf_lab.nets.text.Classifier
  noise_model:
    _target_: rlhf_lab.labels.noise.Chain
  labels:
    _target_: rlhf_lab.labels.epochs.Epochs
    budget: null
    subsample: null
  eval:
    episodes: null
    times: 0
    interim_episodes: 10
    greedy: true
    labels: 300
  wandb:
    mode: disabled
    project: rlhf-lab
    entity: null
    group: null
    name: null
    video: true
    artifact: false
  annotator:
    _target_: rlhf_lab.annotators.file.FileAnnotator
    path: null
    vetted: 0
  algo:
    _target_: rlhf_lab.algos.greedy.Greedy
    policy:
      _target_: rlhf_lab.policies.best_answer.BestAnswer
  reward_model:
    _target_: rlhf_lab.rewards.learned.LearnedReward
    net:
      _target_: rlhf_lab.nets.text.Classifier
      members: 1
      hidden: []
      tanh_output: false
      normalise: true
      sparse: false
    denoiser:
      _target_: rlhf_lab.labels.confusion.Confusion
    trainer:
      _target_: rlhf_lab.rewards.trainer.Trainer
    lr: 0.001
    lr_warmup: false
    weight_decay: 1.0
    penalty: 0.0
    batch_size: 16
    max_passes: 1
    min_passes: 1
    max_updates: null
    stop_accuracy: 1.0
    max_grad_norm: 1.0
    label_margin: 0.0
    explore: false
    explore_steps: null
    reset_critic: false
    warm_start: false
    warm_start_updates: 300
    warm_start_batch_size: 256
    estimate: subset
    io: false
    smoothing: 1.0
  encoder:
    _target_: rlhf_lab.text.encoder.EncoderChoice
    name: data/encoder
    fine_tune: false
    tune_embeddings: false
    lr: 5.0e-05
    layers: null
    pooling: mean
    max_tokens: 100
  env:
    clean: 20
    pool: auto
    dev_items: null
    _target_: rlhf_lab.envs.labelled.Topics
    path: data/topics
    text_column: null
    label_column: null
  choices:
    reward_model: confusion
    algo: greedy
    env: topics
    noise_model: none
    annotator: file
