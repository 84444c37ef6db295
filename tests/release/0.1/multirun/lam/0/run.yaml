format: 1
config:
  seed: 1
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
    budget: 1000
    rounds: 10
    every: null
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
    lam: 0.5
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
    _target_: rlhf_lab.rewards.fixed.TrueReward
    sign_only: false
  env:
    _target_: rlhf_lab.envs.gym.GymEnv
    id: Pendulum-v1
    segment_steps: 3
    episode_steps: 12
    kwargs: {}
  choices:
    reward_model: env
    algo: awr
    env: pendulum
    noise_model: flip
    annotator: scripted
