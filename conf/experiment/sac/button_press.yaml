# @package _global_
defaults: [walker, _self_]
algo:
  policy: {hidden: [256, 256, 256]}
  batch_size: 512
  lr: 3e-4
