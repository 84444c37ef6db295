"""Sources of labels."""
