"""Algorithms that improve a policy on whatever reward they are served."""
