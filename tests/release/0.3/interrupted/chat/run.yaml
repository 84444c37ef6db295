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
  steps: 16
  resume: null
  checkpoint_seconds: null
  noise_model:
    _target_: rlhf_lab.noise.base.Chain
  labels:
    _target_: rlhf_lab.queries.epochs.Epochs
    annotator:
      _ref_: annotator
    budget: null
  init:
    policy: null
    reward: null
  eval:
    episodes: null
    times: 1
    interim_episodes: 200
    greedy: true
    labels: null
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
    _target_: rlhf_lab.queries.samplers.Promising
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
      lr: 0.003
      lr_warmup: false
      lr_warmup_unit: epoch
      weight_decay: 8.0
      penalty: 0.1
      batch_size: 64
      max_epochs: 40
      min_epochs: 1
      max_updates: 40
      stop_accuracy: 1.0
      max_grad_norm: null
      label_smoothing: 0.0
    explore: false
    explore_steps: null
    reset_critic: false
    warm_start: false
    warm_start_updates: 300
    warm_start_batch_size: 256
    convexity: 0.0
    net:
      _target_: rlhf_lab.nets.ensemble.RewardEnsemble
      encoder:
        _ref_: encoder
      members: 3
      hidden:
      - 32
      - 32
      tanh_output: false
      normalise: true
      sparse: false
  algo:
    epochs: 1.0
    batch_size: 16
    gradient_accumulation_steps: 1
    gradient_checkpointing: false
    group_by: pair
    lora_rank: 2
    lora_layers: null
    merge: true
    trainer_args: {}
    _target_: rlhf_lab.algos.chat.DPO
    lr: 0.02
    beta: 0.1
    loss_type: null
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
    _target_: rlhf_lab.envs.chat.Chat
    model: data/chat
    path: data/votes.jsonl
    test_path: null
    test_share: 0.2
    checked: null
    max_tokens: 1024
    samples: 2
    max_new_tokens: 3
    temperature: 0.7
    judge: null
    judge_url: null
    opinion:
      scores: null
      judge: null
      judge_url: null
  choices:
    reward_model: adaptive
    algo: dpo
    env: chat
    noise_model: none
    annotator: file
    reward_net: mlp
    sampler: promising
  given:
    keys:
    - algo.batch_size
    - algo.lora_rank
    - algo.lr
    - device
    - env.judge
    - env.max_new_tokens
    - env.model
    - env.path
    - env.samples
    - env.test_share
    - eval.times
    - steps
    - threads
    - wandb.mode
    presets:
    - config
