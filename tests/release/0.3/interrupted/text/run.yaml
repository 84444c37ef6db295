format: 3
started_in: /project
config:
  seed: 0
  device: cpu
  threads: 1
  tf32: false
  bfloat16: false
  compile: auto
  deterministic: false
  steps: 4
  resume: null
  checkpoint_seconds: null
  noise_model:
    _target_: rlhf_lab.noise.base.Chain
  labels:
    _target_: rlhf_lab.queries.epochs.Epochs
    annotator:
      _ref_: annotator
    budget: null
    subsample: all
    together: true
  init:
    policy: null
    reward: null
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
    text: false
    artifact: false
  sampler:
    _target_: rlhf_lab.queries.samplers.Uniform
  reward_model:
    _target_: rlhf_lab.rewards.learned.LearnedReward
    labels:
      _ref_: labels
    denoiser:
      _target_: rlhf_lab.denoisers.adaptive.Adaptive
    trainer:
      _target_: rlhf_lab.rewards.cross_validation.CrossValidation
      net:
        _ref_: reward_model.net
      denoiser:
        _ref_: reward_model.denoiser
      lr: 0.001
      lr_warmup: false
      lr_warmup_unit: epoch
      weight_decay: 16.0
      penalty: 0.1
      batch_size: 32
      max_epochs: 1
      min_epochs: 1
      max_updates: null
      stop_accuracy: 1.0
      max_grad_norm: 1.0
      label_smoothing: 0.0
    explore: false
    explore_steps: null
    reset_critic: false
    warm_start: false
    warm_start_updates: 300
    warm_start_batch_size: 256
    convexity: 0.0
    net:
      _target_: rlhf_lab.nets.scorer.Scorer
      encoder:
        _ref_: encoder
      members: 4
      hidden: []
      tanh_output: false
      normalise: true
      sparse: false
  algo:
    _target_: rlhf_lab.algos.greedy.Greedy
    policy:
      _target_: rlhf_lab.policies.best_answer.BestAnswer
      reward_net:
        _ref_: reward_model.net
  annotator:
    _target_: rlhf_lab.annotators.file.FileAnnotator
    env:
      _ref_: env
    ground_truth:
      _ref_: ground_truth
    noise_model:
      _ref_: noise_model
    path: null
    vetted: 0
  encoder:
    _target_: rlhf_lab.text.encoder.EncoderChoice
    name: data/encoder
    fine_tune: false
    tune_embeddings: false
    lr: 5.0e-05
    layers: null
    pooling: mean
    max_tokens: 256
    reward_format: null
  env:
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
      responses: null
      rating: null
      rank: null
      order: null
      ignore: null
      encoding: null
    _target_: rlhf_lab.envs.text_preferences.PreferenceEnv
    encoder:
      _ref_: encoder
    path: data/votes.jsonl
    test_path: null
    test_share: 0.2
    clean: 12
    checked: null
  choices:
    reward_model: adaptive
    algo: greedy
    env: text_preferences
    noise_model: none
    annotator: file
    reward_net: scorer
    sampler: uniform
  given:
    keys:
    - device
    - encoder.layers
    - encoder.name
    - env.clean
    - env.path
    - eval.times
    - steps
    - threads
    - wandb.mode
    presets:
    - config
