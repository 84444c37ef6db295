# @package hydra.launcher
# Starts every job at once on this machine: for trying a small sweep before it goes to Slurm.
timeout_min: 240  # for each job
