# my_conf/reward_model/peers.yaml
defaults: [bradley_terry, _self_]
denoiser:
  _target_: peers.Peers
  keep: 0.8
