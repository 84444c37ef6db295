"""A prompt and its response to one vector, as a Hugging Face reward model reads them."""

import copy
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlhf_lab.text import hub
from rlhf_lab.text.chat import Content
from rlhf_lab.text.codec import SEPARATOR
from rlhf_lab.text.encoder import PIECE, EncoderChoice, TextEncoder
from rlhf_lab.text.reward_format import RewardFormat


class PairEncoder(TextEncoder):
    """A sequence classifier without its last layer. It takes texts that `joined` has made."""

    cached_as = "pair-features-3"

    def __init__(self, choice: EncoderChoice, words: bool = False) -> None:
        self.choice, self.format = choice, _format(choice)
        self.cached_as += f"-{choice.reward_format}"
        self.cached_as += "-mended" if self.format.mend and self.format.kind == "chat" else ""
        super().__init__(choice, words)

    def export(self, folder: Path, weight: Tensor, bias: Tensor) -> None:
        """With this last layer. Where the architecture has no bias, scores are offset by it."""
        model = self.model
        if model.dtype != torch.float32:  # the last layer needs more digits
            with hub.float32_weights():
                model, _ = self._load(self.choice.name, copy.deepcopy(model.config))
        state = hub.whole_state(model) | {f"{self.head}.weight": weight[None].contiguous()}
        state |= {f"{self.head}.bias": bias} if self.head_has_bias else {}
        model.config.reward_format = self.format.kind
        if self.format.portable:
            model.config.problem_type = "regression"  # or `pipeline` would apply a sigmoid
        model.save_pretrained(folder, state_dict=state)
        tokenizer = copy.deepcopy(self.format.tokenizer)
        tokenizer.model_max_length, tokenizer.padding_side = self.max_tokens, "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.save_pretrained(folder)

    def _load(self, name: str, config: Any) -> tuple[Any, int]:
        config.num_labels, config.problem_type = 1, None
        config.get_text_config().pad_token_id = hub.padding_id(self.format.tokenizer)
        with torch.random.fork_rng(devices=[]):  # cached vectors must not depend on the run's seed
            torch.default_generator.manual_seed(0)
            model, missing = hub.load_incomplete(
                name,
                "AutoModelForSequenceClassification",
                config=config,
                ignore_mismatched_sizes=True,
            )
        layers = {
            key: layer for key, layer in model.named_modules() if isinstance(layer, nn.Linear)
        }
        self.head, last = layers.popitem()
        self.head_has_bias = last.bias is not None
        model.set_submodule(self.head, nn.Identity())
        for key, layer in layers.items():
            untrained = f"{key}.weight" in missing or (
                "pooler" in key and f"{self.head}.weight" in missing
            )
            if untrained:  # it passes its input on, where tanh and ReLU are both nearly straight
                nn.init.eye_(layer.weight).mul_(0.1)
                if layer.bias is not None:
                    layer.bias.fill_(0.5)
        return model, last.in_features

    def _encode(self, texts: list[str]) -> list[Tensor]:
        pairs = (t.split(SEPARATOR, 1) if SEPARATOR in t else json.loads(t) for t in texts)
        encoded, cut = self.format.tokenise(*zip(*pairs, strict=True))
        self._mention_cuts(any(cut))
        return list(hub.run_classifier(self.model, encoded).split(1))


def joined(prompt: Content, response: Content) -> str:
    """The two as one text, by which their vector is cached."""
    if isinstance(prompt, str) and isinstance(response, str):
        return prompt + SEPARATOR + response
    return json.dumps([prompt, response])


def tokens_read(
    choice: EncoderChoice, prompts: Sequence[Content], responses: Sequence[Content]
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, a digest of the tokens that the encoder reads, and whether any are cut."""
    reading, digests, cut = _format(choice), [], []
    for at in range(0, len(prompts), PIECE):
        rows, long = reading.tokenise(prompts[at : at + PIECE], responses[at : at + PIECE])
        digests += [hashlib.sha256(repr(row).encode()).digest() for row in rows["input_ids"]]
        cut += long
    return np.array(digests), np.array(cut)


def _format(choice: EncoderChoice) -> RewardFormat:
    return RewardFormat(
        choice.name, choice.reward_format, choice.max_tokens, new=True, mend=choice.mend_texts
    )
