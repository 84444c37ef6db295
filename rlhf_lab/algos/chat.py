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
from rlhf_lab.text import dpo_format, hub, templates
from rlhf_lab.text.chat import Content
from rlhf_lab.text.dpo_format import Side
from rlhf_lab.text.reward_format import Format, RewardFormat
from rlhf_lab.text.start import Start

# Their kernels read the last layer's weights directly, so PEFT refuses an adapter there.
MAMBAS = "mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h"


class ChatAlgo(Part):
    """The settings of a TRL trainer, its model, and how that model reads text.

    Args:
        group_by: Keep the votes on one pair together, or on one prompt, as Ouyang et al. (2022) do.
            A response that a batch holds several times is computed once.
        lora_rank: Train adapters of this rank (Hu et al., 2022); None: the whole model.
        mend_texts: Add no chat markers to text that has them, keep reasoning under DPO, and plan no
            updates for votes that are left out. Off in runs of release 0.2, so that they resume.
    """

    needs: ClassVar[Needs] = {CHAT_MODEL: "It is for env=chat. Here, use algo=awr or algo=greedy."}
    auto_class: ClassVar[str]
    usual_lr: ClassVar[tuple[float, float]]  # with LoRA, and without
    start: Start  # these three are set by `prepare`
    tokenizer: Any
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
        mend_texts: bool = True,
    ) -> None:
        require("trl", "trl")
        if lora_rank is None and not merge:
            raise LabError(
                "algo.merge=false exports the adapter alone, so it needs algo.lora_rank."
            )
        self.epochs, self.batch_size, self.group_by = epochs, batch_size, group_by
        self.lora_rank, self.lora_layers, self.merge = lora_rank, lora_layers, merge
        self.idle_settings = () if lora_rank else ("lora_layers",)
        self.trainer_args, self.mend_texts = trainer_args or {}, mend_texts
        self.arguments: dict[str, Any] = {
            "learning_rate": lr or self.usual_lr[lora_rank is None],
            "gradient_accumulation_steps": gradient_accumulation_steps,
            "activation_checkpointing": gradient_checkpointing,
        }

    def prepare(self, name: str, max_tokens: int) -> None:
        """Readies all but the weights."""
        self.start = Start(name)
        self.tokenizer, self.limit = self._reader(max_tokens)
        padding = self.tokenizer.pad_token_id
        if padding is None or padding >= self.start.vocabulary:
            self.tokenizer.pad_token = self.tokenizer.eos_token

    @abstractmethod
    def _reader(self, max_tokens: int) -> tuple[Any, int]:
        """A tokenizer of its own, since TRL changes it, and the most tokens to read."""

    @abstractmethod
    def load(self) -> Any:
        """The model to start from."""

    @abstractmethod
    def tokenise(self, prompt: Content, responses: Sequence[Content]) -> list[Side]: ...

    @abstractmethod
    def templated(self, prompt: Content, response: Content) -> str | None:
        """What the model reads of them before any cut, if that is by its chat template."""

    def faults(self, prompt: Content, response: Content) -> set[str]:
        """What to warn of, in words that follow a number of votes."""
        if (text := self.templated(prompt, response)) is None:
            return set()
        lost = templates.left_out(self.tokenizer, prompt, response, text)
        found = {f"lose {part}, which the chat template leaves out." for part in lost}
        if templates.has_other_markup(self.tokenizer, prompt):
            found.add("have another model's chat markers, which are read as the user's words.")
        return found

    def finish_export(self, folder: Path) -> None:
        """Adds to a whole model that has been saved there."""

    def lora(self, model: Any) -> Any:
        """PEFT's config, or None to train the whole model."""
        if self.lora_rank is None:
            return None
        layers = model.config.get_text_config().num_hidden_layers
        frozen = "|".join(map(str, range(layers - (self.lora_layers or layers))))
        excluded = [rf"\D*\.({frozen})\..*"] * bool(frozen)
        excluded += [r".*\.out_proj"] * (model.config.model_type in MAMBAS)
        return require("peft", "trl").LoraConfig(
            task_type="CAUSAL_LM" if isinstance(self, DPO) else "SEQ_CLS",
            r=self.lora_rank,
            lora_alpha=2 * self.lora_rank,
            target_modules="all-linear",
            exclude_modules="|".join(excluded) or None,
            fan_in_fan_out=any(type(layer).__name__ == "Conv1D" for layer in model.modules()),
        )

    def merged(self, adapter: Path) -> Any:
        """On the CPU, and in float32: bfloat16 would round much of the adapter's change away."""
        with hub.float32_weights():
            base = self.load()
        base.config.get_text_config().pad_token_id = hub.padding_id(self.tokenizer)
        tuned = require("peft", "trl").PeftModel.from_pretrained(base, adapter, torch_device="cpu")
        return tuned.merge_and_unload().eval()


class DPO(ChatAlgo):
    """Direct preference optimisation (Rafailov et al., 2023), on `RobustDPOTrainer`.

    Args:
        beta: Scales the log-ratios to the base model. Higher keeps the model closer to it.
        loss_type: Any of TRL's pairwise losses, or several to add. None: DPO's own, "sigmoid".
    """

    auto_class, usual_lr = "AutoModelForCausalLM", (1e-4, 1e-6)

    def __init__(
        self, beta: Positive = 0.1, loss_type: str | list[str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.arguments["beta"] = beta
        if loss_type is not None:
            self.arguments["loss_type"] = loss_type

    def _reader(self, max_tokens: int) -> tuple[Any, int]:
        tokenizer = deepcopy(hub.load_tokenizer(self.start.tokenizer_name))
        if tokenizer.eos_token is None:
            raise LabError(f"{self.start.name} is no chat model: its tokenizer has no end token.")
        return tokenizer, min(max_tokens, hub.context_size(self.start.config, tokenizer))

    def load(self) -> Any:
        model = self.start.load(self.auto_class)
        self.generation = dpo_format.clear_generation(model, self.tokenizer)
        return model

    def tokenise(self, prompt: Content, responses: Sequence[Content]) -> list[Side]:
        return dpo_format.sides(self.tokenizer, prompt, responses, self.limit, self.mend_texts)

    def templated(self, prompt: Content, response: Content) -> str | None:
        if not self.tokenizer.chat_template:
            return None
        return dpo_format.as_read(self.tokenizer, prompt, response, self.mend_texts)

    def finish_export(self, folder: Path) -> None:
        """The model's own settings for generation, unjudged: `save_pretrained` may refuse them."""
        self.generation.to_json_file(folder / "generation_config.json")


class RewardTraining(ChatAlgo):
    """A language model with one output, as in Stiennon et al. (2020), on `RobustRewardTrainer`.

    Args:
        reward_format: How a prompt and a response are laid out: see `RewardFormat`.
    """

    auto_class, usual_lr = "AutoModelForSequenceClassification", (3e-4, 1e-5)

    def __init__(
        self, reward_format: Literal["auto", "plain", "chat", "text"] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.reward_format = reward_format

    def _reader(self, max_tokens: int) -> tuple[Any, int]:
        def reading(kind: Format | None) -> RewardFormat:
            base, tokenizer = self.start.base, self.start.tokenizer_name
            return RewardFormat(base, kind, max_tokens, True, tokenizer, self.mend_texts)

        classifiers = require("transformers", "trl").MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
        if type(self.start.config) not in classifiers:
            raise LabError(
                f"{self.start.name} cannot be a reward model: transformers has no classifier for "
                f"its architecture, {self.start.config.model_type}. Name another env.model."
            )
        self.format = reading(self.reward_format or ("auto" if self.start.classifies else None))
        if self.format.kind == "pair":  # TRL passes no token types, which tell a pair's texts apart
            self.format = reading("text")
        return self.format.tokenizer, self.format.limit

    def templated(self, prompt: Content, response: Content) -> str | None:
        return self.format.as_read(prompt, response) if self.format.kind == "chat" else None

    def load(self) -> Any:
        model = self.start.load(self.auto_class, num_labels=1)
        model.config.problem_type = "regression"  # or `pipeline` would apply a sigmoid
        model.config.reward_format = self.format.kind
        return model

    def tokenise(self, prompt: Content, responses: Sequence[Content]) -> list[Side]:
        encoded, cut = self.format.tokenise([prompt] * len(responses), responses)
        return [Side([], *side) for side in zip(encoded["input_ids"], cut, strict=True)]
