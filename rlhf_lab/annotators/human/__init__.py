"""People, who label in a browser."""
