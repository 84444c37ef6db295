# @package _global_
steps: 80000
algo: {epochs: 5}
