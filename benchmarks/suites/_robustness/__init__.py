"""The grid of the `robustness` suite, and how one of its jobs is run."""
