# @package _global_
algo: {lr: 3e-4, manager_lr: 3e-4}
