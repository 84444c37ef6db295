"""Preferences between texts or trajectories, in every layout."""
