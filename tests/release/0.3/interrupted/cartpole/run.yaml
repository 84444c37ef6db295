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
    flip:
      _target_: rlhf_lab.noise.base.Flip
      rate: 0.2
    rate: 0.2
  labels:
    _target_: rlhf_lab.queries.feedback.Feedback
    annotator:
      _ref_: annotator
    sampler:
      _ref_: sampler
    budget: 32
    rounds: 4
    every: 42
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
    episodes: 3
    times: 1
    interim_episodes: 1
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
      _target_: rlhf_lab.denoisers.rime.Rime
      threshold_alpha: 0.5
      threshold_beta_init: 3.0
      threshold_beta_min: 1.0
      threshold_decay_epochs: 60
      threshold_variance: kl
      flipping_tau: 0.001
      trust_sample: true
      label_flipping: true
    trainer:
      _target_: rlhf_lab.rewards.trainer.RewardTrainer
      net:
        _ref_: reward_model.net
      denoiser:
        _ref_: reward_model.denoiser
      lr: 0.003
      lr_warmup: true
      lr_warmup_unit: epoch
      weight_decay: 1.0
      penalty: 0.0
      batch_size: 128
      max_epochs: 10
      min_epochs: 7
      max_updates: 3
      stop_accuracy: 0.98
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
      members: 4
      hidden:
      - 8
      tanh_output: false
      normalise: true
      sparse: true
    threshold_alpha: 0.5
  algo:
    _target_: rlhf_lab.algos.ppo.PPO
    policy:
      _target_: rlhf_lab.policies.control.ControlPolicy
      hidden:
      - 8
      activation: tanh
      normalise: true
      std: 0.6
      final_std: null
      learn_std: true
    num_envs: 2
    n_steps: 7
    gamma: 0.99
    gae_lambda: 0.95
    epochs: 2
    batch_size: 16
    lr: 0.001
    adam_eps: 1.0e-05
    clip_range: 0.2
    decay_lr: true
    decay_clip: false
    vf_coef: 0.5
    ent_coef: 0.0
    kl_coef: 0.0
    max_grad_norm: 0.5
    scale_rewards: true
    critic_hidden:
    - 8
    critic_activation: tanh
    critic_normalise: true
  annotator:
    _target_: rlhf_lab.annotators.scripted.ScriptedAnnotator
    ground_truth:
      _ref_: ground_truth
    noise_model:
      _ref_: noise_model
    vetted: 0
  env:
    _target_: rlhf_lab.envs.gym.GymEnv
    id: CartPole-v1
    segment_steps: 3
    episode_steps: 12
    kwargs: {}
  choices:
    reward_model: rime
    algo: ppo
    env: cartpole
    noise_model: flip
    annotator: scripted
    reward_net: sparse
    sampler: promising
  given:
    keys:
    - algo.batch_size
    - algo.epochs
    - algo.n_steps
    - algo.num_envs
    - algo.policy.hidden
    - device
    - env.episode_steps
    - env.segment_steps
    - eval.episodes
    - eval.interim_episodes
    - eval.times
    - labels.budget
    - labels.every
    - labels.rounds
    - reward_model.net.hidden
    - reward_model.trainer.max_updates
    - steps
    - threads
    - wandb.mode
    presets:
    - config
