"""Conversations with a frozen copy of the policy (Saleh et al., 2020; arXiv:1909.07547)."""
