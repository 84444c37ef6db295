"""Policies: distributions over actions. How they learn is up to an algorithm."""
