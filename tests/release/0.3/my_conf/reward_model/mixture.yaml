# my_conf/reward_model/mixture.yaml
defaults: [bradley_terry, _self_]
denoiser:
  _target_: mixture.Mixture
  assumed_rate: 0.2
