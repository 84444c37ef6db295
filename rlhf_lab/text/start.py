"""The model that training starts from: a whole one, or PEFT adapters and the model under them."""

import re
import warnings
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.imports import require
from rlhf_lab.text import hub

EMBEDDINGS = re.compile(r"\.(embed_tokens|wte|word_embeddings|lm_head)(\.base_layer)?\.weight$")


class Start:
    """Reads what it can without the weights, so that a run is refused before it loads them.

    Attributes:
        adapters: In the order in which they are merged into `base`.
        classifies: Whether any of them is a classifier's, such as a reward model's.
        tokenizer_name: The last of them that has a tokenizer, or else `base`.
        vocabulary: How many tokens have an embedding. An adapter may have added some.
    """

    def __init__(self, name: str) -> None:
        self.peft = require("peft", "trl")
        self.name = self.base = hub.at_home(name)
        self.adapters: list[str] = []
        self.classifies = False
        while hub.has_file(self.base, "adapter_config.json"):
            self.adapters.insert(0, adapter := self.base)
            with hub.loading(adapter):
                config = self.peft.PeftConfig.from_pretrained(adapter)
            self.base = config.base_model_name_or_path
            self.classifies |= config.task_type == "SEQ_CLS"
            if not self.base or self.base in self.adapters:
                raise LabError(
                    f"The adapter {adapter} names no model to add it to. Set "
                    "base_model_name_or_path in its adapter_config.json."
                )
        try:
            self.config = hub.load_config(self.base)
        except LabError as error:
            if not self.adapters:
                raise
            raise LabError(f"{name} is an adapter, and needs its base model. {error}") from error
        own = [one for one in self.adapters if hub.has_file(one, "tokenizer_config.json")]
        self.tokenizer_name = own[-1] if own else self.base
        self.vocabulary = self.config.get_text_config().vocab_size
        for adapter in self.adapters:
            self.vocabulary = self._embeddings_in(adapter) or self.vocabulary

    def load(self, kind: str, **changes: Any) -> Any:
        """As `hub.load_model`, with the adapters merged in. Only a classifier's head may be new."""
        if "num_labels" in changes:
            model, _ = hub.load_incomplete(self.base, kind, **changes)
        else:
            model = hub.load_model(self.base, kind, **changes)
        for adapter in self.adapters:
            with hub.loading(adapter):
                if size := self._embeddings_in(adapter):
                    model.resize_token_embeddings(size, mean_resizing=False)
                model = self._with_adapter(model, adapter)
        if self.adapters:  # a new adapter names this as its base
            warnings.filterwarnings("ignore", "Could not find a config file in", module="peft")
            folder = Path(self.name)
            model.name_or_path = str(folder.resolve()) if folder.is_dir() else self.name
        return model.eval().requires_grad_(False)

    def _with_adapter(self, model: Any, adapter: str) -> Any:
        config = self.peft.PeftConfig.from_pretrained(adapter)
        if config.is_prompt_learning:
            raise LabError(
                f"{adapter} holds a learned prompt, which cannot be merged into a model."
            )
        if config.task_type == "SEQ_CLS" and model.can_generate():
            raise LabError(f"{adapter} is a classifier's adapter, and writes no text.")
        if config.task_type != "SEQ_CLS":  # so that a chat model's can start a reward model
            config.task_type = None
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "(?s).*missing adapter keys")
            try:
                adapted = self.peft.PeftModel.from_pretrained(
                    model, adapter, config=config, torch_device="cpu"
                )
            except UserWarning as error:
                raise LabError(f"The adapter {adapter} does not fit {self.base}.") from error
        return adapted.merge_and_unload()

    def _embeddings_in(self, adapter: str) -> int | None:
        with hub.loading(adapter):
            weights = self.peft.load_peft_weights(adapter, "cpu")
        return next((len(table) for key, table in weights.items() if EMBEDDINGS.search(key)), None)
