# Meta-World's robot arm. Runs report a success rate too. Needs the metaworld extra.
defaults:
  - dmc
  - _self_

suite: metaworld
id: button-press  # or sweep-into, hammer and so on
kwargs:
  partially_observable: true  # the goal's place is hidden, as in B-Pref and RIME
