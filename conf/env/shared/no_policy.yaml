# @package _global_
# Configs merge, so a part is cleared before another takes its place.
algo: {policy: null}
