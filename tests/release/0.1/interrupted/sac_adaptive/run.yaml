format: 1
config:
  seed: 0
  device: cpu
  threads: 1
  tf32: false
  bfloat16: false
  compile: false
  steps: 168
  resume: null
  checkpoint_seconds: null
  reward_network: rlhf_lab.nets.ensemble.RewardEnsemble
  noise_model:
    _target_: rlhf_lab.labels.noise.Chain
    crowd:
      _target_: rlhf_lab.labels.uneven.Crowd
    rates:
    - 0.05
    - 0.1
    - 0.1
    - 0.2
    - 0.2
    - 0.3
    - 0.5
    - 0.9
  labels:
    _target_: rlhf_lab.labels.feedback.Feedback
    budget: 32
    rounds: 4
    every: 42
    wait_steps: 1000
    schedule: constant
    sampler: promising
    candidates: 10
    history: 1000000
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
    artifact: false
  annotator:
    _target_: rlhf_lab.annotators.scripted.ScriptedAnnotator
    vetted: 0
  algo:
    _target_: rlhf_lab.algos.sac.SAC
    policy:
      _target_: rlhf_lab.policies.squashed.SquashedPolicy
      hidden:
      - 8
      activation: relu
    copies: 2
    rollout: 7
    updates_per_step: 0.2
    random_steps: 14
    buffer_steps: 1000000
    gamma: 0.97
    batch_size: 16
    lr: 0.003
    critic_hidden:
    - 8
    tau: 0.02
    target_every: 1
    temperature: 0.1
    temperature_lr: 0.003
    hand_over_updates: 2
  reward_model:
    _target_: rlhf_lab.rewards.learned.LearnedReward
    net:
      _target_: rlhf_lab.nets.ensemble.RewardEnsemble
      members: 4
      hidden:
      - 8
      tanh_output: false
      normalise: true
      sparse: true
    denoiser:
      _target_: rlhf_lab.labels.adaptive.Adaptive
    trainer:
      _target_: rlhf_lab.rewards.cross_validation.CrossValidation
    lr: 0.003
    lr_warmup: false
    weight_decay: 8.0
    penalty: 0.1
    batch_size: 64
    max_passes: 40
    min_passes: 1
    max_updates: 3
    stop_accuracy: 1.0
    max_grad_norm: null
    label_margin: 0.0
    explore: false
    explore_steps: null
    reset_critic: false
    warm_start: false
    warm_start_updates: 300
    warm_start_batch_size: 256
  env:
    _target_: rlhf_lab.envs.gym.GymEnv
    id: Pendulum-v1
    segment_steps: 3
    episode_steps: 12
    kwargs: {}
  choices:
    reward_model: adaptive
    algo: sac
    env: pendulum
    noise_model: crowd
    annotator: scripted
