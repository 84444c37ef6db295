# @package _global_
# Small, frequent rounds about recent steps correct a reward while the policy is exploiting it.
labels: {rounds: 25, spread: 0.8, history: 50000, wait_steps: 4000}
