# my_conf/sampler/bald.yaml
_target_: bald.Bald
