# For `accelerate launch --config_file`: weights, gradients and optimiser state are split over GPUs.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8  # over all machines; --num_processes overrides it
rdzv_backend: static
same_network: true
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT  # so that from_pretrained loads what is saved
  fsdp_cpu_ram_efficient_loading: false  # TRL shards the reference model as each process loaded it
