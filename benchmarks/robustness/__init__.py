"""Which reward model holds up under which noise: the figures in docs/adaptive.md."""
