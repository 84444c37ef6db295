"""Logged episodes, their spaces and their pictures."""
