# REINFORCE (Williams, 1992): one gradient step on each iteration's steps. For examples, PromptPG.
defaults:
  - _self_
  - optional /tuned/algo/reinforce: ${oc.select:tuned/algo,${env/family}}

_target_: rlhf_lab.algos.reinforce.Reinforce
policy:
  _target_: rlhf_lab.policies.control.ControlPolicy
  hidden: [64, 64]  # layer widths
  activation: tanh  # relu, leaky_relu or tanh
  normalise: true  # standardise observations by their running statistics
  std: 0.6  # the standard deviation of continuous actions, on a range of -1 to 1
  final_std: null  # if set, the std moves to it linearly over the run
  learn_std: false  # learn the std instead
num_envs: 8  # environments stepped together
n_steps: 200  # steps that each takes in an iteration; returns stop at its end
gamma: 0.95  # the discount
lr: 1e-2  # the learning rate
standardise: true  # standardise the returns of each reward, over the iteration's steps
mean_over_tokens: false  # an action's log-probability is the mean of its tokens', not their sum
ent_coef: 0.0  # the bonus for entropy
kl_coef: 0.0  # for text: the penalty on each nat from the reference policy, in standardised rewards
manager_weight: 0.0  # for dialogue: the weight of the latent's log-probability
manager_lr: null  # if set, worker and manager take turns, and lr is the worker's
max_grad_norm: null  # null: no clipping
max_grad_value: null  # clip each element of the gradient; null: no clipping
