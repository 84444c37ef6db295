"""`rlhf-lab rank`: which model is better, by cheap judges and a few checks."""
