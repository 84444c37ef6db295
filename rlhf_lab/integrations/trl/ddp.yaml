# For `accelerate launch --config_file`: each GPU holds a whole copy of the model.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8  # over all machines; --num_processes overrides it
rdzv_backend: static
same_network: true
