"""From votes to how wrong they are. Start at `estimate.py`, where `p_wrong` is computed.

The audit, `adaptive`, `fit_reward`, a run's metrics and the TRL trainers all call it, and differ
only in where their held-out predictions come from. It reads no file and no text.
"""
