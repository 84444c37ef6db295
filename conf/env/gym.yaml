# Any environment registered with Gymnasium.
defaults:
  - _self_
  - override family: gym

_target_: rlhf_lab.envs.gym.GymEnv
id: ???  # such as Acrobot-v1, or my_module:MyTask-v0 to import the module that registers it
segment_steps: 10  # the length of each segment in a pair
episode_steps: null  # the time limit; null: the environment's own, or else 1000
kwargs: {}  # for gymnasium.make, such as +env.kwargs.g=9.81
