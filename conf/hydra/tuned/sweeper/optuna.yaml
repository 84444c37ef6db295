# @package hydra.sweeper
direction: maximize  # the run's score
max_failure_rate: 1.0  # a failed trial does not end the search
sampler: {seed: 0}  # so that a search that is run again retraces its trials, and resumes
