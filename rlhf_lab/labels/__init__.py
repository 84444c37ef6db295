"""Which pairs to ask about, how answers go wrong, and how to learn in spite of that."""
