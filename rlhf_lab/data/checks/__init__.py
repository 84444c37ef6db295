"""Trusted answers: their one store, and the tables and reviews that they come from."""
