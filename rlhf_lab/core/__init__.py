"""Records, the parts' base classes, storage and pure maths."""
