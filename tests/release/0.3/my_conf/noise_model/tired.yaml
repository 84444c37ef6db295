# my_conf/noise_model/tired.yaml
tired:  # under its own name, so that it can be chained with others
  _target_: tired.Tired
  stamina: 2000
