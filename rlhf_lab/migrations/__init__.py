"""Opens what earlier releases stored: one step for each format, applied when a file is read.

Nothing here serves a new config or a user's program.

- `configs`, `wiring`: a run's config, in `run.yaml` and `sweep.json`.
- `checkpoints`: a run's state.
- `answers`: what people said, in `answers.sqlite` and in a review.
- `audits`: the checks in an audit's folder.
- `caches`, `exports`: cached answers, and exported models.
"""
