# @package algo
epochs: 1.0  # passes over the votes, unless steps is given
batch_size: 8  # votes in an update, over all processes
gradient_accumulation_steps: 1  # take each batch in so many pieces, to save memory
gradient_checkpointing: false  # recompute activations, to save memory
group_by: pair  # keep the votes on one pair together, or on one prompt
lora_rank: 16  # train adapters of this rank; null: the whole model
lora_layers: null  # put adapters in the last so many layers only, though experts get them in all; null: in all
merge: true  # write RUN/model; false: only the adapter, in RUN/adapter
trainer_args: {}  # more arguments for TRL's config, as in +algo.trainer_args.warmup_steps=10
