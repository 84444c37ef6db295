"""Data sets for the tasks on text."""
