"""What is compared, and the settings that each method is tuned over."""

from typing import NamedTuple

KLS = 0.5, 1.0  # nats for a completion; tuning looks at the first
NOISES = {"clean": [0.0], "flip": [0.3], "crowd": [0.05, 0.1, 0.1, 0.2, 0.2, 0.3, 0.5, 0.9]}
LEARNING_RATES, BETAS = (2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3), (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
OWN_SETTINGS = {"cdpo": (0.1, 0.2, 0.3), "dr_dpo": (0.3, 1.0, 3.0), "rime": (0.5, 1.5, 4.0)}
OURS = "adaptive", "adaptive+encoder"


class Run(NamedTuple):
    noise: str
    method: str
    learning_rate: float
    beta: float
    setting: float
    seed: int
