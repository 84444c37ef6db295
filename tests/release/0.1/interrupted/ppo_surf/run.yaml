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
    stochastic:
      _target_: rlhf_lab.labels.teachers.Stochastic
    beta: 1.0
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
    sampler: entropy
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
    copies: 2
    rollout: 7
    gamma: 0.99
    lam: 0.95
    epochs: 2
    batch_size: 16
    lr: 0.001
    adam_eps: 1.0e-05
    clip: 0.1
    decay_lr: true
    decay_clip: false
    value_weight: 0.5
    entropy_weight: 0.0
    kl_weight: 0.0
    max_grad_norm: 0.5
    scale_rewards: true
    critic_hidden:
    - 8
    critic_activation: tanh
    critic_normalise: true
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
      _target_: rlhf_lab.labels.denoiser.Denoiser
    trainer:
      _target_: rlhf_lab.rewards.trainer.Trainer
    lr: 0.003
    lr_warmup: false
    weight_decay: 0.0
    penalty: 0.0
    batch_size: 128
    max_passes: 2
    min_passes: 1
    max_updates: null
    stop_accuracy: 1.0
    max_grad_norm: null
    label_margin: 0.0
    explore: true
    explore_steps: null
    reset_critic: true
    warm_start: false
    warm_start_updates: 300
    warm_start_batch_size: 256
    augmentation:
      _target_: rlhf_lab.rewards.surf.Surf
    crop_share: 0.1
    unlabelled_ratio: 10
    unlabelled_batch_size: 128
    confidence: 0.99
    unlabelled_weight: 1.0
  env:
    _target_: rlhf_lab.envs.gym.GymEnv
    id: CartPole-v1
    segment_steps: 3
    episode_steps: 12
    kwargs: {}
  choices:
    reward_model: surf
    algo: ppo
    env: cartpole
    noise_model: stochastic+flip
    annotator: scripted
