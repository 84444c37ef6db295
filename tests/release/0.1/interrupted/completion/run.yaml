format: 1
config:
  seed: 0
  device: cpu
  threads: 1
  tf32: false
  bfloat16: false
  compile: false
  steps: 48
  resume: null
  checkpoint_seconds: null
  reward_network: rlhf_lab.nets.text.ResponseEnsemble
  noise_model:
    _target_: rlhf_lab.labels.noise.Chain
    flip:
      _target_: rlhf_lab.labels.noise.Flip
    rate: 0.2
  labels:
    _target_: rlhf_lab.labels.feedback.Feedback
    budget: 18
    rounds: 3
    every: 16
    wait_steps: 0
    schedule: constant
    sampler: uniform
    candidates: 10
    history: 1000000
  eval:
    episodes: 8
    times: 0
    interim_episodes: 10
    greedy: false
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
      _target_: rlhf_lab.policies.language_model.LanguageModel
      temperature: 0.7
      chat_template: true
      lora_rank: null
      tune_embeddings: false
    copies: 8
    rollout: 1
    gamma: 0.0
    lam: 0.95
    epochs: 1
    batch_size: 16
    lr: 0.01
    adam_eps: 1.0e-05
    clip: 0.2
    decay_lr: true
    decay_clip: false
    value_weight: 0.5
    entropy_weight: 0.0
    kl_weight: 0.05
    max_grad_norm: 0.5
    scale_rewards: true
    critic_hidden: null
    critic_activation: relu
    critic_normalise: false
  reward_model:
    _target_: rlhf_lab.rewards.learned.LearnedReward
    net:
      _target_: rlhf_lab.nets.text.ResponseEnsemble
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
  encoder:
    _target_: rlhf_lab.text.encoder.EncoderChoice
    name: data/encoder
    fine_tune: false
    tune_embeddings: false
    lr: 5.0e-05
    layers: null
    pooling: mean
    max_tokens: 100
  env:
    _target_: rlhf_lab.envs.completion.Completion
    model: data/causal
    judge: data/judge
    label: positive
    path: data/prompts.txt
    prompt_column: null
    max_prompt_tokens: 128
    max_new_tokens: 3
    group: 4
  choices:
    reward_model: bradley_terry
    algo: ppo
    env: completion
    noise_model: flip
    annotator: scripted
