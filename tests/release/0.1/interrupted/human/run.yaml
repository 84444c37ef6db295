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
    _target_: rlhf_lab.annotators.human.annotator.HumanAnnotator
    host: 127.0.0.1
    port: 0
    wait: first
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
    lam: 0.8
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
      _target_: rlhf_lab.labels.denoiser.Denoiser
    trainer:
      _target_: rlhf_lab.rewards.trainer.Trainer
    lr: 0.003
    lr_warmup: false
    weight_decay: 8.0
    penalty: 0.0
    batch_size: 128
    max_passes: 30
    min_passes: 1
    max_updates: 30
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
    reward_model: bradley_terry
    algo: awr
    env: pendulum
    noise_model: none
    annotator: human
