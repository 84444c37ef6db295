"""TRL's DPO and reward trainers, with a denoiser inside. They need the `trl` extra."""

from rlhf_lab.core.imports import require

require("trl", "trl")

from rlhf_lab.integrations.trl.trainers import (  # noqa: E402
    RobustDPOTrainer,
    RobustRewardTrainer,
)

__all__ = ["RobustDPOTrainer", "RobustRewardTrainer"]
