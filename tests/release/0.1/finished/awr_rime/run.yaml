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
    flip:
      _target_: rlhf_lab.labels.noise.Flip
    rate: 0.2
  labels:
    _target_: rlhf_lab.labels.feedback.Feedback
    budget: 32
    rounds: 4
    every: 42
    wait_steps: 1000
    schedule: constant
    sampler: uniform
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
    copies: 2
    rollout: 7
    buffer_iterations: 4
    gamma: 0.95
    lam: 0.7
    temperature: 0.5
    max_weight: 20.0
    standardise: true
    advantage_clip: null
    value_weight: 0.5
    kl_weight: 0.0
    entropy_weight: 0.0
    bound_weight: 10.0
    batch_size: 16
    lr: 0.003
    policy_updates: 2
    critic_lr: 0.003
    critic_updates: 2
    critic_hidden:
    - 8
    critic_activation: relu
  reward_model:
    _target_: rlhf_lab.rewards.learned.LearnedReward
    net:
      _target_: rlhf_lab.nets.ensemble.RewardEnsemble
      members: 3
      hidden:
      - 8
      tanh_output: false
      normalise: true
      sparse: false
    denoiser:
      _target_: rlhf_lab.labels.rime.Rime
    trainer:
      _target_: rlhf_lab.rewards.trainer.Trainer
    lr: 0.003
    lr_warmup: true
    weight_decay: 1.0
    penalty: 0.0
    batch_size: 128
    max_passes: 10
    min_passes: 7
    max_updates: null
    stop_accuracy: 0.98
    max_grad_norm: null
    label_margin: 0.0
    explore: false
    explore_steps: null
    reset_critic: false
    warm_start: false
    warm_start_updates: 300
    warm_start_batch_size: 256
    threshold_alpha: 0.5
    threshold_beta_init: 3.0
    threshold_beta_min: 1.0
    threshold_decay_passes: 60
    threshold_variance: kl
    flipping_tau: 0.001
    trust_sample: true
    label_flipping: true
  env:
    _target_: rlhf_lab.envs.gym.GymEnv
    id: Pendulum-v1
    segment_steps: 3
    episode_steps: 12
    kwargs: {}
  choices:
    reward_model: rime
    algo: awr
    env: pendulum
    noise_model: flip
    annotator: scripted
