# @package hydra.launcher
# One Slurm job array. Add your cluster's partition or account, and gpus_per_node=1 for a GPU.
name: rlhf-lab  # in squeue
cpus_per_task: 2  # one to train, and one for W&B
mem_gb: 8  # for each job
timeout_min: 240  # a job that needs longer is requeued, and resumes
max_num_timeout: 50  # at most this often; pre-emptions do not count
additional_parameters: {requeue: true}  # where that is not the cluster's default
