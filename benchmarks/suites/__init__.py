"""One module for each suite. Those whose names begin with `_` are helpers."""
