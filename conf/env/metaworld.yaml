# Meta-World's robot arm. Runs report a success rate too. Needs the metaworld extra.
defaults:
  - _self_
  - override family: metaworld

_target_: rlhf_lab.envs.pool.PoolEnv
suite: metaworld  # where the id is looked up
id: button-press  # or sweep-into, hammer and so on
episode_steps: null  # the time limit; null: the task's own
action_repeat: 2  # the simulator's steps in each step, whose reward is their sum
kwargs:  # for envpool
  partially_observable: true  # the goal's place is hidden, as in B-Pref and RIME
# conf/tuned/env/metaworld.yaml has segment_steps and train_episode_steps.
