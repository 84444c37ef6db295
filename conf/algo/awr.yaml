# Advantage-weighted regression (Peng et al., 2019).
defaults:
  - _self_
  - optional /tuned/algo/awr: ${oc.select:tuned/algo,${env/family}}
  - optional /experiment/awr: ${experiment/paper}

_target_: rlhf_lab.algos.awr.AWR
policy:
  _target_: rlhf_lab.policies.control.ControlPolicy
  hidden: [64, 64]  # layer widths
  activation: relu  # relu, leaky_relu or tanh
  normalise: true  # standardise observations by their running statistics
  std: 0.8  # the standard deviation of continuous actions, on a range of -1 to 1
  final_std: null  # if set, the std moves to it linearly over the run
  learn_std: false  # learn the std instead
num_envs: 32  # environments stepped together
n_steps: 50  # steps that each takes in an iteration
buffer_iterations: 4  # how many iterations' steps are learned from
gamma: 0.95  # the discount
gae_lambda: 0.8  # the lambda of the TD(lambda) returns
temperature: 0.5  # beta in exp(advantage / beta)
max_weight: 20.0  # the cap on that weight
standardise: true  # bring rewards and advantages to a standard scale
advantage_clip: null  # keep advantages within this of 0; null: no limit
vf_coef: 0.5  # the weight of the critic's loss, where it shares the policy's encoder
kl_coef: 0.0  # for text: the penalty on each nat from the reference policy, in standardised rewards
ent_coef: 0.0  # the bonus for entropy; continuous actions need learn_std for it
bound_weight: 10.0  # the penalty on mean actions outside their range
batch_size: 256  # steps in an update
lr: 3e-3  # the policy's learning rate
policy_updates: 25  # updates of the policy in an iteration
critic_lr: ${.lr}  # the critic's learning rate
critic_updates: 25  # updates of the critic in an iteration
critic_hidden: ${oc.select:.policy.hidden,null}  # the critic's layer widths; null: share the policy's encoder
critic_activation: ${oc.select:.policy.activation,relu}  # the critic's activation
