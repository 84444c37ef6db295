# my_conf/reward_net/wide.yaml
defaults: [mlp, _self_]
net: {hidden: [256, 256]}  # or a _target_ of your own
trainer: {lr: 3e-4}  # how it is best fitted, whatever the method
