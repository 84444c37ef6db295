# Proximal policy optimisation (Schulman et al., 2017).
defaults:
  - _self_
  - optional /tuned/algo/ppo: ${oc.select:tuned/algo,${env/family}}
  - optional /experiment/ppo: ${experiment/paper}

_target_: rlhf_lab.algos.ppo.PPO
policy:
  _target_: rlhf_lab.policies.control.ControlPolicy
  hidden: [64, 64]  # layer widths
  activation: tanh  # relu, leaky_relu or tanh
  normalise: true  # standardise observations by their running statistics
  std: 0.6  # the initial standard deviation of continuous actions, on a range of -1 to 1
  final_std: null  # if set, the std moves to it linearly over the run
  learn_std: true  # learn the std instead
num_envs: 16  # environments stepped together
n_steps: 128  # steps that each takes in an iteration
gamma: 0.99  # the discount
gae_lambda: 0.95  # GAE's lambda
epochs: 10  # passes over an iteration's steps
batch_size: 256  # steps in an update
lr: 1e-3  # the learning rate
adam_eps: 1e-5  # Adam's epsilon
clip_range: 0.2  # how far the probability ratio may move from 1
decay_lr: true  # lower the learning rate linearly to 0 over the run
decay_clip: false  # the same for clip_range
vf_coef: 0.5  # the weight of the critic's loss
ent_coef: 0.0  # the bonus for entropy
kl_coef: 0.0  # for text: the penalty on each nat from the reference policy, in standardised rewards
max_grad_norm: 0.5  # null: no clipping
scale_rewards: true  # bring rewards to a standard scale, unless they are already signs
critic_hidden: ${oc.select:.policy.hidden,null}  # the critic's layer widths; null: share the policy's encoder
critic_activation: ${oc.select:.policy.activation,relu}  # the critic's activation
critic_normalise: ${oc.select:.policy.normalise,false}  # whether it standardises observations
