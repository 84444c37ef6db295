"""Finds the noise in a preference file: its rate, its rows and its annotators."""
