"""Networks that policies, critics and rewards are made of."""
