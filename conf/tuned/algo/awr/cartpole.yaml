# @package _global_
algo: {gamma: 0.98, gae_lambda: 0.9, temperature: 1.0, buffer_iterations: 8}
