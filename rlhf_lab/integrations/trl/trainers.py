"""The two trainers. Each says only where TRL's forward pass leaves the margins."""

from typing import Any

from torch import Tensor
from trl import DPOTrainer, RewardTrainer

from rlhf_lab.core.errors import LabError
from rlhf_lab.integrations.trl.denoising import Denoising


class RobustDPOTrainer(Denoising, DPOTrainer):
    """TRL's `DPOTrainer` (Rafailov et al., 2023), for labels that may be wrong.

    The training set may also have the columns `annotator`, `soft_label`, `tie` and `checked`.

    Example:
        ```python
        trainer = RobustDPOTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", train_dataset=dataset)
        trainer.train()
        trainer.noise_rate, trainer.p_wrong
        ```

    Args:
        *args: As for `DPOTrainer`.
        denoiser: A name, such as "rime", or a `Denoiser`. None: believe every label. The
            default is "adaptive".
        encoder: A Hugging Face encoder that also reads the responses for `adaptive`, before
            training starts. None: it reads the model's own token embeddings alone.
        checked: An audit's folder, or other checks as `audit` takes them. Each adds a row.
        **kwargs: As for `DPOTrainer`.
    """

    precompute_ref_logps: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        weights = dict(zip(self.loss_types, self.loss_weights, strict=True))
        self.sigmoid_weight = weights.get("sigmoid", 0.0)
        clashes = {
            "loss_type": weights.keys() - {"sft"} != {"sigmoid"},
            "label_smoothing": self.label_smoothing,
            "f_divergence_type": self.f_divergence_type != "reverse_kl",
            "ld_alpha": self.ld_alpha is not None,
            "use_weighting": self.use_weighting,
        }
        for name, clashing in clashes.items():
            if clashing and self.reviewer:
                raise LabError(
                    f"{name}={getattr(self.args, name)!r} changes DPO's sigmoid loss, which a"
                    " denoiser and the columns soft_label, tie and checked replace. Leave it at"
                    " its default, or pass denoiser=None and none of those columns."
                )

    def loss_and_margins(self, model: Any, inputs: dict[str, Any]) -> tuple[Tensor, Tensor]:
        precomputed = self.precompute_ref_logps
        if not precomputed:  # TRL would keep them to itself
            references = self.compute_ref_log_probs(self.ref_model or self.model, inputs)
            inputs["ref_chosen_logps"], inputs["ref_rejected_logps"] = references
        recorder, self.precompute_ref_logps = _Recorder(model), True
        try:
            loss = DPOTrainer.compute_loss(self, recorder, inputs)
        finally:
            self.precompute_ref_logps = precomputed
        chosen, rejected = recorder.outputs.log_probs.sum(1).chunk(2)
        ratios = chosen - inputs["ref_chosen_logps"], rejected - inputs["ref_rejected_logps"]
        return loss, self.beta * (ratios[0] - ratios[1])


class RobustRewardTrainer(Denoising, RewardTrainer):
    """TRL's `RewardTrainer`, a Bradley-Terry reward model, for labels that may be wrong.

    The training set may also have the columns `annotator`, `soft_label`, `tie` and `checked`.

    Example:
        ```python
        trainer = RobustRewardTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", train_dataset=dataset)
        trainer.train()
        trainer.noise_rate, trainer.p_wrong
        ```

    Args:
        *args: As for `RewardTrainer`.
        denoiser: A name, such as "rime", or a `Denoiser`. None: believe every label. The
            default is "adaptive".
        encoder: A Hugging Face encoder that also reads the responses for `adaptive`, before
            training starts. None: it reads the model's own token embeddings alone.
        checked: An audit's folder, or other checks as `audit` takes them. Each adds a row.
        **kwargs: As for `RewardTrainer`.
    """

    def loss_and_margins(self, model: Any, inputs: dict[str, Any]) -> tuple[Tensor, Tensor]:
        loss, outputs = RewardTrainer.compute_loss(self, model, inputs, return_outputs=True)
        chosen, rejected = outputs.logits.squeeze(-1).chunk(2)
        return loss, chosen - rejected


class _Recorder:
    """Calls a model, and keeps what it returned."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, **inputs: Any) -> Any:
        self.outputs = self.model(**inputs)
        return self.outputs
