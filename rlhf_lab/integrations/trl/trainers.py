"""The two trainers. Each says what TRL's forward pass gives the denoiser."""

from collections import defaultdict
from copy import copy
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from trl import DPOTrainer, RewardTrainer

from rlhf_lab.core.errors import LabError
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.integrations.trl.denoising import Denoising, Forward

UNPAIRED = {"aot", "aot_unpaired"}  # they sort the batch
SMOOTHED = {"exo_pair", "robust", "udpo"}  # the losses that read label_smoothing
PAIRWISE = SMOOTHED | {"sigmoid", "sigmoid_norm", "hinge", "ipo", "discopop", "sppo_hard"}
PAIRWISE |= {"nca_pair", "bco_pair", "apo_zero", "apo_down"}
BATCH = "input_ids", "attention_mask", "completion_mask"
OUTPUTS = "log_probs", "entropy", "mean_logits", "is_top1", "log_sum_sq_probs"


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
        scores: For `adaptive`: two columns, or two arrays, that score `chosen` and `rejected`.
        judge: For `adaptive`: a reward model or language model whose opinion to add.
        judge_url: The OpenAI-compatible endpoint that serves `judge`.
        **kwargs: As for `DPOTrainer`.
    """

    precompute_ref_logps: bool

    @property
    def sigmoid_weight(self) -> float:  # type: ignore[override]
        return sum(weight for _, weight in self._pairwise)

    def check_loss(self) -> None:
        names = {name for name, _ in self._pairwise}
        if not names or names & UNPAIRED:
            raise LabError(
                f"loss_type={self.loss_types} does not score each pair by itself, so no label can"
                " be weighed. Use a pairwise loss, or pass denoiser=None and none of the columns"
                " soft_label, tie and checked."
            )
        if unknown := names - PAIRWISE:
            known = ", ".join(sorted(PAIRWISE))
            raise LabError(f"There is no loss_type {min(unknown)!r}. There are {known}.")
        if self.label_smoothing and not names & SMOOTHED:
            raise LabError(
                f"label_smoothing={self.label_smoothing} has no effect on TRL's loss_type="
                f"{self.loss_types}. To smooth labels, pass denoiser=LabelSmoothing(rate)."
            )
        kind = type(self.denoiser or Denoiser())
        if not self._is_sigmoid and kind.loss not in (Denoiser.loss, Adaptive.loss):
            raise LabError(
                f"{kind.__name__} is a loss of its own, in place of DPO's. It takes no other"
                " loss_type, f_divergence_type, ld_alpha or use_weighting. adaptive and rime do."
            )

    def create_accelerator_and_postprocess(self) -> None:
        """Keeps the reference model, which TRL loads next, from being spread over all GPUs.

        TRL gives it device_map="auto" unless the run is DDP's or DeepSpeed's, and FSDP's is neither
        once its accelerator is made. Only beside a policy that is spread out is that right.
        """
        super().create_accelerator_and_postprocess()
        if len({*(getattr(self.model, "hf_device_map", None) or {}).values()}) < 2:
            self.args.model_init_kwargs = {"device_map": None} | (self.args.model_init_kwargs or {})

    def loss_and_margins(self, model: Any, inputs: dict[str, Any]) -> Forward:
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
        both_ways = None if self._is_sigmoid else self._both_ways(recorder.outputs, inputs)
        return Forward(loss, self.beta * (ratios[0] - ratios[1]), both_ways)

    @property
    def _pairwise(self) -> list[tuple[str, float]]:
        terms = zip(self.loss_types, self.loss_weights, strict=True)
        return [(name, weight) for name, weight in terms if name != "sft"]

    @property
    def _is_sigmoid(self) -> bool:
        usual = self.f_divergence_type == "reverse_kl" and self.ld_alpha is None
        names = {name for name, _ in self._pairwise}
        return names == {"sigmoid"} and usual and not self.use_weighting

    def _both_ways(self, outputs: Any, inputs: dict[str, Any]) -> Tensor:
        """[pair, 2], by TRL's own formulas.

        It returns only a batch's mean. So a copy of this trainer, which logs nothing and needs no
        other process, is shown each pair of the finished forward pass as a batch of one.
        """
        alone: Any = copy(self)
        alone.loss_types, alone.loss_weights = zip(*self._pairwise, strict=True)
        alone.precompute_ref_logps, alone.aux_loss_enabled = True, False
        alone._metrics = defaultdict(lambda: defaultdict(list))
        alone.accelerator = SimpleNamespace(
            device=self.accelerator.device, gather=torch.clone, gather_for_metrics=torch.clone
        )
        references = torch.cat([inputs["ref_chosen_logps"], inputs["ref_rejected_logps"]])

        def loss(rows: list[int]) -> Tensor:
            batch = {name: inputs[name][rows] for name in BATCH}
            batch["ref_chosen_logps"], batch["ref_rejected_logps"] = references[rows].chunk(2)
            own = {name: outputs[name][rows] for name in OUTPUTS if name in outputs}
            return DPOTrainer._compute_loss(alone, lambda **_: SimpleNamespace(**own), batch, False)

        pairs = torch.arange(len(references)).view(2, -1).T.tolist()
        return torch.stack([torch.stack([loss(rows), loss(rows[::-1])]) for rows in pairs])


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
        scores: For `adaptive`: two columns, or two arrays, that score `chosen` and `rejected`.
        judge: For `adaptive`: a reward model or language model whose opinion to add.
        judge_url: The OpenAI-compatible endpoint that serves `judge`.
        **kwargs: As for `RewardTrainer`.
    """

    def loss_and_margins(self, model: Any, inputs: dict[str, Any]) -> Forward:
        loss, outputs = RewardTrainer.compute_loss(self, model, inputs, return_outputs=True)
        chosen, rejected = outputs.logits.squeeze(-1).chunk(2)
        return Forward(loss, chosen - rejected)


class _Recorder:
    """Calls a model, and keeps what it returned."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, **inputs: Any) -> Any:
        self.outputs = self.model(**inputs)
        return self.outputs
