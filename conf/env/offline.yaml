# @package _global_
# Logged episodes, with no simulator. With algo=awr, a step of the run is a logged step that is read.
defaults:
  - _self_
  - override /noise_model: none
  - override /annotator: file

env:
  _target_: rlhf_lab.envs.offline.Offline
  path: ???  # an .npz of episodes, or a Minari data set's folder or id
  id: null  # a Gymnasium environment to evaluate in; null: the run has no score
  checked: null  # the folder of an audit of annotator.path, or any table of row and winner
  segment_steps: 10  # the length of each segment, where an annotator is asked about the log
  episode_steps: null  # the time limit in evaluation; null: the environment's own
  kwargs: {}  # for gymnasium.make
