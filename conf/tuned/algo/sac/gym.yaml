# @package _global_
defaults: [shared/fast_sac, _self_]
steps: ${task_default:off_policy_steps}
algo:
  policy:
    hidden: ["${task_default:width}", "${task_default:width}"]
  gamma: ${task_default:gamma}
  hold_random_actions: true
