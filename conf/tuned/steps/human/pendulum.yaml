# @package _global_
steps: 3200000  # as annotator=human has it, whatever the algorithm's own length
