# @package _global_
steps: ${task_default:on_policy_steps}
algo:
  policy:
    hidden: ["${task_default:width}", "${task_default:width}"]
  gamma: ${task_default:gamma}
  ent_coef: 0.1  # or discrete actions can lock on to the first way out that it finds
