# The labels in the environment's own files. A noise_model corrupts all but the vetted ones.
_target_: rlhf_lab.annotators.file.FileAnnotator
