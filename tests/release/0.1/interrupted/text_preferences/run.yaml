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
  reward_network: rlhf_lab.nets.scorer.Scorer
  noise_model:
    _target_: rlhf_lab.labels.noise.Chain
  labels:
    _target_: rlhf_lab.labels.epochs.Epochs
    budget: null
    subsample: all
  eval:
    episodes: null
    times: 1
    interim_episodes: 1000
    greedy: true
    labels: 2000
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
      _target_: rlhf_lab.nets.scorer.Scorer
      members: 1
      hidden:
      - 32
      - 32
      tanh_output: false
      normalise: true
      sparse: false
    denoiser:
      _target_: rlhf_lab.labels.denoiser.Denoiser
    trainer:
      _target_: rlhf_lab.rewards.trainer.Trainer
    lr: 0.001
    lr_warmup: false
    weight_decay: 3.0
    penalty: 0.0
    batch_size: 32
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
  encoder:
    _target_: rlhf_lab.text.encoder.EncoderChoice
    name: data/encoder
    fine_tune: false
    tune_embeddings: false
    lr: 5.0e-05
    layers: null
    pooling: mean
    max_tokens: 256
  env:
    _target_: rlhf_lab.envs.text_preferences.PreferenceEnv
    path: data/preferences.jsonl
    test_path: null
    test_share: 0.2
    clean: 0
    columns:
      _target_: rlhf_lab.data.mapping.Mapping
      prompt: null
      chosen: null
      rejected: null
      response_a: null
      response_b: null
      winner: null
      annotator: null
      a_wins: null
      b_wins: null
      tie: null
      skip: null
  choices:
    reward_model: bradley_terry
    algo: greedy
    env: text_preferences
    noise_model: none
    annotator: file
