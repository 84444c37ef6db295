# An Atari game, from pixels. Needs the atari extra.
defaults:
  - shared/pixels@_global_
  - _self_
  - override family: atari

_target_: rlhf_lab.envs.atari.Atari
id: Pong  # the game
segment_steps: 25  # the length of each segment in a pair
episode_steps: 27000  # the time limit: half an hour of play
max_noops: 30  # an episode starts with 1 to this many idle frames
score_rows: null  # [[top, bottom], ...] of 84 rows to hide from the reward; null: the known ones
