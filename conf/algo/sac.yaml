# Soft actor-critic (Haarnoja et al., 2018), for bounded continuous actions.
defaults:
  - _self_
  - optional /tuned/algo/sac: ${oc.select:tuned/algo,${env/family}}
  - optional /experiment/sac: ${experiment/paper}

_target_: rlhf_lab.algos.sac.SAC
policy:
  _target_: rlhf_lab.policies.squashed.SquashedPolicy
  hidden: [256, 256]  # layer widths
  activation: relu  # relu, leaky_relu or tanh
  normalise: false  # standardise observations by their running statistics
num_envs: 1  # environments stepped together
n_steps: 10  # steps that each takes between bursts of updates
updates_per_step: 1.0  # critic updates for each environment step
learning_starts: 1000  # steps of uniformly random actions before the first update
hold_random_actions: false  # keep each of those actions for n_steps steps, which explores farther
buffer_size: 1000000  # how many of the latest steps are learned from
recent_steps: null  # half of each batch is from this many of the latest steps
gamma: 0.99  # the discount
td_steps: 1  # the n of n-step returns
reward_std: null  # centre rewards and scale them to this standard deviation; null: leave them
cache_rewards: false  # reward the buffer once for each version of the reward model, not each batch
batch_size: 256  # transitions in an update
lr: 1e-3  # the learning rate of the policy and the critics
decay_lr: false  # lower it linearly over the second half of the run
weight_decay: 0.0  # AdamW's, for both
critic_hidden: ${oc.select:.policy.hidden,[256]}  # the critics' layer widths
critic_normalise: ${oc.select:.policy.normalise,false}  # standardise the critics' observations
layer_norm: false  # LayerNorm before each of the critics' ReLUs
normalise_weights: false  # hold the critics' hidden weights at a fixed norm; it needs layer_norm
critic_bins: null  # categorical critics with so many bins, to which rewards are scaled; null: squared error
target_pessimism: 1.0  # the critics' target mixes the twins' mean (0) and their minimum (1)
policy_pessimism: 1.0  # the same, for the value that the policy maximises
policy_every: 1  # critic updates for each update of the policy
tau: 0.005  # how far the target critics move towards the critics
target_every: 1  # critic updates between those moves
temperature: 0.1  # the initial weight of the entropy bonus
temperature_lr: ${.lr}  # its learning rate
target_entropy: -1.0  # what the temperature aims for, for each action dimension
hand_over_updates: 100  # extra updates when a reward model stops exploring
