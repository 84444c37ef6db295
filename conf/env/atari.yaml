# An Atari game, from pixels. Needs the atari extra.
_target_: rlhf_lab.envs.atari.Atari
id: Pong  # the game
segment_steps: 25  # the length of each segment in a pair
episode_steps: 27000  # the time limit: half an hour of play
max_noops: 30  # an episode starts with 1 to this many idle frames
score_rows: null  # [[top, bottom], ...] of 84 rows to hide from the reward; null: the known ones
