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
  steps: 168
  resume: null
  checkpoint_seconds: null
  noise_model:
    _target_: rlhf_lab.noise.base.Chain
  labels:
    _target_: rlhf_lab.queries.feedback.Feedback
    annotator:
      _ref_: annotator
    sampler:
      _ref_: sampler
    budget: null
    rounds: 10
    every: null
    spread: 0.5
    wait_steps: 1000
    schedule: constant
    candidates: 10
    history: 1000000
    ending_steps: 50
  init:
    policy: null
    reward: null
  eval:
    episodes: 100
    times: 1
    interim_episodes: 10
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
      max_updates: 3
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
      - 8
      tanh_output: false
      normalise: true
      sparse: false
  algo:
    _target_: rlhf_lab.algos.awr.AWR
    policy:
      _target_: rlhf_lab.policies.control.ControlPolicy
      hidden:
      - 8
      activation: relu
      normalise: true
      std: 0.8
      final_std: null
      learn_std: false
    num_envs: 2
    n_steps: 7
    buffer_iterations: 4
    gamma: 0.95
    gae_lambda: 0.8
    temperature: 0.5
    max_weight: 20.0
    standardise: true
    advantage_clip: null
    vf_coef: 0.5
    kl_coef: 0.0
    ent_coef: 0.0
    bound_weight: 10.0
    batch_size: 16
    lr: 0.003
    policy_updates: 2
    critic_lr: 0.003
    critic_updates: 2
    critic_hidden:
    - 8
    critic_activation: relu
  annotator:
    _target_: rlhf_lab.annotators.file.FileAnnotator
    env:
      _ref_: env
    ground_truth:
      _ref_: ground_truth
    noise_model:
      _ref_: noise_model
    path: data/pairs.npz
    vetted: 0
  env:
    _target_: rlhf_lab.envs.offline.Offline
    path: data/log.npz
    id: null
    checked: null
    segment_steps: 3
    episode_steps: null
    kwargs: {}
  choices:
    reward_model: adaptive
    algo: awr
    env: offline
    noise_model: none
    annotator: file
    reward_net: mlp
    sampler: promising
  given:
    keys:
    - algo.batch_size
    - algo.critic_hidden
    - algo.critic_updates
    - algo.n_steps
    - algo.num_envs
    - algo.policy.hidden
    - algo.policy_updates
    - annotator.path
    - device
    - env.path
    - env.segment_steps
    - eval.times
    - reward_model.net.hidden
    - reward_model.trainer.max_updates
    - steps
    - threads
    - wandb.mode
    presets:
    - config
