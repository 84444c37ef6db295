"""What `env=chat` trains: a policy by DPO, or a reward model. TRL's trainers do the training."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, Literal

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.imports import require
from rlhf_lab.core.parts import Needs, Part
from rlhf_lab.core.settings import Count, Positive
from rlhf_lab.core.spec import CHAT_MODEL
from rlhf_lab.text import dpo_format, hub
from rlhf_lab.text.chat import Content
from rlhf_lab.text.dpo_format import Side
from rlhf_lab.text.reward_format import RewardFormat


class ChatAlgo(Part):
    """The settings of a TRL trainer, its model, and how that model reads text.

    Args:
        group_by: Keep the votes on one pair together, or on one prompt, as Ouyang et al. (2022) do.
            A response that a batch holds several times is computed once.
        lora_rank: Train adapters of this rank (Hu et al., 2022); None: the whole model.
    """

    needs: ClassVar[Needs] = {CHAT_MODEL: "It is for env=chat. Here, use algo=awr or algo=greedy."}
    auto_class: ClassVar[str]
    usual_lr: ClassVar[tuple[float, float]]  # with LoRA, and without
    tokenizer: Any  # these two are set by `load`
    limit: int

    def __init__(
        self,
        lr: Positive | None = None,
        epochs: Positive = 1.0,
        batch_size: Count = 8,
        gradient_accumulation_steps: Count = 1,
        gradient_checkpointing: bool = False,
        group_by: Literal["pair", "prompt"] = "pair",
        lora_rank: Count | None = 16,
        lora_layers: Count | None = None,
        merge: bool = True,
        trainer_args: dict[str, Any] | None = None,
    ) -> None:
        require("trl", "trl")
        if lora_rank is None and not merge:
            raise LabError(
                "algo.merge=false exports the adapter alone, so it needs algo.lora_rank."
            )
        self.epochs, self.batch_size, self.group_by = epochs, batch_size, group_by
        self.lora_rank, self.lora_layers, self.merge = lora_rank, lora_layers, merge
        self.idle_settings = () if lora_rank else ("lora_layers",)
        self.trainer_args = trainer_args or {}
        self.arguments: dict[str, Any] = {
            "learning_rate": lr or self.usual_lr[lora_rank is None],
            "gradient_accumulation_steps": gradient_accumulation_steps,
            "activation_checkpointing": gradient_checkpointing,
        }

    @abstractmethod
    def load(self, name: str, max_tokens: int) -> Any:
        """The model to start from."""

    @abstractmethod
    def tokenise(self, prompt: Content, responses: Sequence[Content]) -> list[Side]: ...

    def lora(self, model: Any) -> Any:
        """PEFT's config, or None to train the whole model."""
        if self.lora_rank is None:
            return None
        layers = model.config.get_text_config().num_hidden_layers
        frozen = "|".join(map(str, range(layers - (self.lora_layers or layers))))
        return require("peft", "trl").LoraConfig(
            task_type="CAUSAL_LM" if isinstance(self, DPO) else "SEQ_CLS",
            r=self.lora_rank,
            lora_alpha=2 * self.lora_rank,
            target_modules="all-linear",
            exclude_modules=rf"\D*\.({frozen})\..*" if frozen else None,
            fan_in_fan_out=any(type(layer).__name__ == "Conv1D" for layer in model.modules()),
        )

    def merged(self, name: str, max_tokens: int, adapter: Path) -> Any:
        """On the CPU, and in float32: bfloat16 would round much of the adapter's change away."""
        with hub.float32_weights():
            base = self.load(name, max_tokens)
        base.config.get_text_config().pad_token_id = hub.padding_id(self.tokenizer)
        tuned = require("peft", "trl").PeftModel.from_pretrained(base, adapter, torch_device="cpu")
        return tuned.merge_and_unload().eval()


class DPO(ChatAlgo):
    """Direct preference optimisation (Rafailov et al., 2023), on `RobustDPOTrainer`.

    Args:
        beta: Scales the log-ratios to the base model. Higher keeps the model closer to it.
    """

    auto_class, usual_lr = "AutoModelForCausalLM", (1e-4, 1e-6)

    def __init__(self, beta: Positive = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.arguments["beta"] = beta

    def load(self, name: str, max_tokens: int) -> Any:
        self.tokenizer = deepcopy(hub.load_tokenizer(name))  # TRL sets its padding
        if self.tokenizer.eos_token is None:
            raise LabError(f"{name} is no chat model: its tokenizer has no end token.")
        model = hub.load_model(name, self.auto_class)
        self.limit = min(max_tokens, hub.context_size(model.config, self.tokenizer))
        return model

    def tokenise(self, prompt: Content, responses: Sequence[Content]) -> list[Side]:
        return dpo_format.sides(self.tokenizer, prompt, responses, self.limit)


class RewardTraining(ChatAlgo):
    """A language model with one output, as in Stiennon et al. (2020), on `RobustRewardTrainer`."""

    auto_class, usual_lr = "AutoModelForSequenceClassification", (3e-4, 1e-5)

    def load(self, name: str, max_tokens: int) -> Any:
        # TRL passes no token types, so an encoder cannot be given its usual pair of texts.
        kind: Any = "text" if RewardFormat(name).kind == "pair" else "auto"
        self.format = RewardFormat(name, kind, max_tokens, new=True)
        self.tokenizer, self.limit = self.format.tokenizer, self.format.limit
        model, _ = hub.load_incomplete(name, self.auto_class, num_labels=1)
        model.config.reward_format = self.format.kind
        return model

    def tokenise(self, prompt: Content, responses: Sequence[Content]) -> list[Side]:
        encoded, cut = self.format.tokenise([prompt] * len(responses), responses)
        return [Side([], *side) for side in zip(encoded["input_ids"], cut, strict=True)]
