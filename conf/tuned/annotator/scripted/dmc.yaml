# @package _global_
# Over 50 steps, fast inputs such as actions average out, so labels say little about their weights
# and the policy exploits them. People keep the longer clips, which they need to see anything.
env: {segment_steps: 10}
