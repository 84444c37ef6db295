"""Builds the parts from a config, runs the loop, and keeps the run's folder."""
