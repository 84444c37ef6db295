# @package _global_
steps: ${task_default:on_policy_steps}
algo:
  policy:
    hidden: ["${task_default:width}", "${task_default:width}"]
  gamma: ${task_default:gamma}
  n_steps: 32
  ent_coef: 0.02  # or it settles for avoiding the pit before it has found the goal
