# Any Gymnasium VectorEnv, on arrays or on tensors. Tensors stay on their device.
_target_: rlhf_lab.envs.vector.GymVectorEnv
id: ???  # such as CartPole-v1, or my_module:MyTask-v0 to import the module that registers it
segment_steps: 10  # the length of each segment in a pair
episode_steps: null  # passed on as max_episode_steps; null: the environment's own limit
kwargs: {}  # for gymnasium.make_vec, such as +env.kwargs.device=cuda
