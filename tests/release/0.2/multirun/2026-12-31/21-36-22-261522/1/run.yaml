format: 2
config:
  seed: 2
  device: cpu
  threads: 1
  tf32: false
  bfloat16: false
  compile: false
  deterministic: false
  steps: 168
  resume: null
  checkpoint_seconds: null
  reward_network: rlhf_lab.nets.ensemble.RewardEnsemble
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
    budget: 1000
    rounds: 10
    every: null
    spread: 0.5
    wait_steps: 1000
    schedule: constant
    candidates: 10
    history: 1000000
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
    artifact: false
  annotator:
    _target_: rlhf_lab.annotators.scripted.ScriptedAnnotator
    ground_truth:
      _ref_: ground_truth
    noise_model:
      _ref_: noise_model
    vetted: 0
  sampler:
    _target_: rlhf_lab.queries.samplers.Uniform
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
    gae_lambda: 0.5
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
  reward_model:
    _target_: rlhf_lab.rewards.fixed.TrueReward
    ground_truth:
      _ref_: ground_truth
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
    sampler: uniform
  given:
    keys:
    - algo.batch_size
    - algo.critic_hidden
    - algo.critic_updates
    - algo.gae_lambda
    - algo.n_steps
    - algo.num_envs
    - algo.policy.hidden
    - algo.policy_updates
    - device
    - env.episode_steps
    - env.segment_steps
    - eval.episodes
    - eval.interim_episodes
    - eval.times
    - seed
    - steps
    - threads
    - wandb.mode
    presets:
    - config
    inherited: []
