# @package _global_
# Configs merge, so a part is cleared before another takes its place.
labels: null
