# @package hydra.launcher
# Starts Ray on this machine, unless ray.init.address names a cluster.
ray:
  init: {include_dashboard: false}  # the report and W&B take its place
  remote:
    num_cpus: 1  # that each job reserves, and so its threads where threads=null
    num_gpus: 0  # and of a GPU; 0.25 puts four jobs on each
