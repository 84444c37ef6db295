hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][HYDRA] %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
    root:
      level: WARNING
      handlers:
      - console
    loggers:
      logging_example:
        level: DEBUG
      hydra:
        level: INFO
      hydra_plugins.hydra_optuna_sweeper:
        level: INFO
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks:
    sweep:
      _target_: rlhf_lab.sweeps.sweep.SweepStart
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.mode=MULTIRUN
    task:
    - seed=1,2
    - algo.gae_lambda=0.5
    - wandb.mode=disabled
    - device=cpu
    - threads=1
    - steps=168
    - env.segment_steps=3
    - algo.num_envs=2
    - algo.n_steps=7
    - algo.policy.hidden=[8]
    - algo.batch_size=16
    - eval.times=1
    - env.episode_steps=12
    - eval.episodes=3
    - eval.interim_episodes=1
    - algo.policy_updates=2
    - algo.critic_updates=2
    - algo.critic_hidden=[8]
    - reward_model=env
  job:
    name: cli
    chdir: null
    override_dirname: algo.batch_size=16,algo.critic_hidden=[8],algo.critic_updates=2,algo.gae_lambda=0.5,algo.n_steps=7,algo.num_envs=2,algo.policy.hidden=[8],algo.policy_updates=2,device=cpu,env.episode_steps=12,env.segment_steps=3,eval.episodes=3,eval.interim_episodes=1,eval.times=1,reward_model=env,seed=1,2,steps=168,threads=1,wandb.mode=disabled
    id: ???
    num: ???
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /project
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /rlhf-lab/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      experiment: null
      hydra/tuned/sweeper: null
      hydra/tuned/launcher: null
      env: pendulum
      reward_model: env
      algo: awr
      sampler: uniform
      annotator: scripted
      noise_model: flip
      tuned/steps: scripted/pendulum
      tuned/learner: awr/env
      tuned/reward_model: pendulum/env
      tuned/algo: pendulum/awr
      tuned/annotator: scripted/env
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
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
    warnings: []
  verbose: false
seed: 0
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
    rate: ${..rate}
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
  critic_lr: ${.lr}
  critic_updates: 2
  critic_hidden:
  - 8
  critic_activation: ${oc.select:.policy.activation,relu}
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
