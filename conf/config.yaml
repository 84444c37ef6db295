# Later entries win over earlier ones, and may override which option those choose.
defaults:
  - _self_
  - optional tuned/env: ${env/family}
  - noise_model: flip
  - sampler: promising
  - optional reward_model/family: none
  - reward_model: rime
  - reward_net: mlp
  - reward_net/shared/clear
  - algo: awr
  - annotator: scripted
  # An option takes in its own settings for these, from conf/tuned and conf/experiment. They are
  # only names, which a task and a preset override, and hand down to options that build on them.
  - optional env/family: none
  - optional experiment/paper: none
  - env: pendulum
  - optional tuned/annotator: ${annotator}/${reward_model/family}
  - optional tuned/labels: ${env/family}/${reward_model/family}
  # Your own files for one environment. A name here, such as untuned, stands in for env/family.
  - optional tuned/algo: ${env}/${algo}
  - optional tuned/reward_model: ${env}/${reward_model}
  # Settings for Hydra's plugins. hydra/launcher=NAME on the command line picks NAME here too.
  - optional hydra/tuned/launcher: null
  - optional hydra/tuned/sweeper: null
  - experiment: null
  - override hydra/job_logging: none  # each run writes its own train.log

seed: 0  # every random stream derives from it
device: auto  # auto, cpu, cuda or cuda:N
threads: 1  # PyTorch's CPU threads; small networks gain nothing from more. null: all cores
tf32: false  # on CUDA: faster matrix products, with 10 bits of precision
bfloat16: false  # run Hugging Face models in it; weights that are trained stay in float32
compile: auto  # run each update as one compiled program; auto: on a CPU, where the run is long
deterministic: false  # on CUDA: slower kernels that repeat a run exactly, as a CPU always does
steps: 64000  # environment steps, over all environments
resume: null  # the folder of a run to continue
checkpoint_seconds: null  # time between checkpoints; null: as often as costs under 5% of the run

noise_model:
  _target_: rlhf_lab.noise.base.Chain  # applies whichever noise models are chosen

labels:
  _target_: rlhf_lab.queries.feedback.Feedback
  annotator: {_ref_: annotator}
  sampler: {_ref_: sampler}
  budget: 1000  # pairs to ask about, never exceeded
  rounds: 10  # a round asks for budget / rounds pairs, scaled by the schedule
  every: null  # steps between rounds; null: spread the rounds evenly
  spread: 0.5  # over this share of the run
  wait_steps: 1000  # before the first round, but no more than a tenth of the run
  schedule: constant  # constant, decay or increase
  candidates: 10  # pairs a sampler looks at for each one that it picks
  history: 1000000  # pairs are drawn from this many of the latest steps
  ending_steps: 50  # the length of the segments in pairs that are asked about an ending

init:
  policy: null  # start from the policy in this run's folder
  reward: null  # start from the reward in this folder, of a run or of fit_reward

eval:
  episodes: 100  # in the initial and the final evaluation; null: all of a test set
  times: 5  # evaluations along the way
  interim_episodes: 10  # in each of those
  greedy: true  # false: sample actions
  labels: null  # the most labels to use for the noise metrics; null: all

wandb:
  mode: auto  # auto (online if logged in, else offline), online, offline or disabled
  project: rlhf-lab  # the W&B project
  entity: null  # the W&B team; null: your default
  group: null  # null: a sweep's jobs share one
  name: null  # null: W&B makes one up
  video: true  # film the final policy, where the task can be filmed
  text: false  # also send prompts, responses, annotators' names and the command line
  artifact: false  # upload the trained model

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  hydra_logging:  # Hydra's own lines, without the chatter of other libraries
    root: {level: WARNING}
    loggers: {hydra: {level: INFO}, hydra_plugins.hydra_optuna_sweeper: {level: INFO}}
  callbacks:
    sweep: {_target_: rlhf_lab.sweeps.sweep.SweepStart}  # checks a sweep, and records its jobs
