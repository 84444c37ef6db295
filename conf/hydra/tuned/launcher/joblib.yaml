# @package hydra.launcher
# Several jobs at once on this machine. With threads=null, each gets an equal share of the cores.
# The cores, divided by each job's threads, and no more than the GPUs if it uses them.
n_jobs: ${jobs_that_fit:${oc.select:threads,1},${oc.select:device,auto}}
batch_size: "1"  # finished jobs return at once, and would teach joblib to hand out long queues
