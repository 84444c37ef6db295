"""Compares the runs of a sweep: its settings, their statistics, and the report."""
