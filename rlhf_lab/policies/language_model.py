"""Any causal Hugging Face model as a policy. Each token is a factor of one action."""

import copy
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import require
from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Scores
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Positive
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.policies.tokens import score_tokens
from rlhf_lab.text import hub
from rlhf_lab.text.chat import as_messages, with_template
from rlhf_lab.text.codec import unpack_contents

REFERENCE_BATCH = 32


class LanguageModel(Policy):
    """A causal Hugging Face model as a policy, in full or with LoRA (Hu et al., 2022).

    A few tokens first try the architecture out. One whose cache changes its probabilities writes
    without it, and one that reads padding or later tokens is refused.
    """

    def __init__(
        self,
        spec: TextSpec,
        temperature: Positive = 0.7,
        chat_template: bool = True,
        lora_rank: Count | None = None,
        tune_embeddings: bool = False,
    ) -> None:
        super().__init__()
        peft = require("peft", "lora") if lora_rank else None
        self.name, self.length, self.temperature = spec.tokenizer, spec.factors, temperature
        self.tokenizer = hub.load_tokenizer(self.name)
        self.chat, self.lora = chat_template and bool(self.tokenizer.chat_template), bool(peft)
        with hub.float32_weights(not peft):  # PEFT keeps its adapters in float32 itself
            model = hub.load_model(self.name, "AutoModelForCausalLM")
        self.feature_size, self.caches = _probe(model, self.name)
        self.room = hub.context_size(model.config, self.tokenizer) - self.length
        if self.room < 1:
            raise LabError(
                f"env.max_new_tokens={self.length} leaves {self.name} no room for a prompt."
            )
        ends = model.generation_config.eos_token_id
        self.ends = [] if ends is None else [ends] if isinstance(ends, int) else list(ends)
        if peft:
            transposed = any(type(layer).__name__ == "Conv1D" for layer in model.modules())
            settings = peft.LoraConfig(
                r=lora_rank,
                lora_alpha=2 * (lora_rank or 0),
                target_modules="all-linear",
                fan_in_fan_out=transposed,
            )
            try:
                model = peft.get_peft_model(model, settings).eval()
            except ValueError as error:
                raise LabError(
                    f"{self.name} takes no LoRA: unset algo.policy.lora_rank. {first_line(error)}"
                ) from error
            self.idle_settings = ("tune_embeddings",)
        else:
            model.requires_grad_(True)
            for layer in model.get_input_embeddings(), model.get_output_embeddings():
                layer.requires_grad_(tune_embeddings)
        self.model = model
        hub.save_trained_only(model)

    @cached_property
    def start(self) -> Any:
        """A second copy, which stays out of checkpoints. With LoRA none is needed."""
        return hub.load_model(self.name, "AutoModelForCausalLM").to(self.model.device)

    def features(self, obs: Tensor) -> Tensor:
        with torch.no_grad():
            output = hub.run_causal(self.model, *self._prompts(obs), output_hidden_states=True)
        return _features(output, 1)

    def greedy(self, obs: Tensor) -> Tensor:
        return self._write(obs, None)[0]

    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        return self._write(obs, rng)

    def score(self, obs: Tensor, action: Tensor) -> Scores:
        return self._score(self.model, obs, action)

    def ref_log_probs(self, obs: Tensor, action: Tensor) -> Tensor:
        pieces = zip(obs.split(REFERENCE_BATCH), action.split(REFERENCE_BATCH), strict=True)
        with self.model.disable_adapter() if self.lora else nullcontext():
            model = self.model if self.lora else self.start
            return torch.cat([self._score(model, *piece).logp for piece in pieces])

    def export(self, folder: Path) -> None:
        model = copy.deepcopy(self.model).float().merge_and_unload() if self.lora else self.model
        model.save_pretrained(folder, state_dict=hub.whole_state(model))
        self.tokenizer.save_pretrained(folder)

    def _prompts(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        texts = [
            with_template(self.tokenizer, as_messages(prompt, "user"), self.chat)
            if self.chat or isinstance(prompt, list)
            else prompt
            for prompt in unpack_contents(obs)
        ]
        rows = self.tokenizer(texts, add_special_tokens=not self.chat, verbose=False).input_ids
        return hub.pad(
            [row[-self.room :] or self.ends[:1] or [0] for row in rows], obs.device, left=True
        )

    @torch.no_grad()
    def _write(self, obs: Tensor, rng: Stream | None) -> tuple[Tensor, Tensor]:
        ids, mask = self._prompts(obs)
        tokens = ids.new_full((len(ids), self.length), -1)
        logp, going, cache = torch.zeros_like(tokens, dtype=torch.float32), mask[:, -1].bool(), None
        for at in range(self.length):
            output = hub.run_causal(self.model, ids, mask, cache=cache, use_cache=self.caches)
            options = (output.logits[:, -1] / self.temperature).log_softmax(-1)
            new = (rng.choice(options) if rng else options.argmax(-1))[:, None]
            tokens[going, at], logp[going, at] = new[going, 0], options.gather(1, new)[going, 0]
            going = going & ~torch.isin(new[:, 0], new.new_tensor(self.ends))
            if not going.any():
                break
            mask = functional.pad(mask, (0, 1), value=1)
            ids, cache = (new, output.cache) if self.caches else (torch.cat([ids, new], 1), None)
        return tokens, logp

    def _score(self, model: Any, obs: Tensor, action: Tensor) -> Scores:
        ids, mask = self._prompts(obs)
        ids = torch.cat([ids, action[:, :-1].clamp(min=0)], 1)
        mask = functional.pad(mask, (0, self.length - 1), value=1)
        output = hub.run_causal(
            model, ids, mask, self.length, use_cache=False, output_hidden_states=True
        )
        present = action >= 0
        logp, entropy = score_tokens(output.logits[present] / self.temperature, action)
        return Scores(
            logp, entropy, present, logp.new_zeros(len(logp)), _features(output, self.length)
        )


@torch.no_grad()
def _probe(model: Any, name: str) -> tuple[int, bool]:
    """The size of its features, and whether it can write with a cache."""
    ids, mask = hub.pad([[5, 6, 7, 8], [9, 8, 7, 6, 5, 4, 9]], model.device, left=True)
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.1

    def agrees(logits: Tensor) -> bool:
        return bool((logits - plain).norm() <= tolerance * plain.norm())

    with hub.in_bfloat16(False):
        plain = model(ids[:1, 3:-1]).logits[0, -1].float()
        whole = hub.run_causal(model, ids, mask, 2, use_cache=False, output_hidden_states=True)
        if not agrees(whole.logits[0, -2]):
            raise LabError(
                f"{name} cannot be a policy: what it predicts depends on padding or on later "
                "tokens. Name a causal transformer, or Mamba, as env.model."
            )
        size = whole.hidden_states[-1].shape[-1]
        cache = hub.run_causal(model, ids[:, :-2], mask[:, :-2], use_cache=True).get("cache")
        if cache is None:
            return size, False
        step = hub.run_causal(model, ids[:, -2:-1], mask[:, :-1], cache=cache, use_cache=True)
        return size, agrees(step.logits[0, -1])


def _features(output: Any, from_end: int) -> Tensor:
    """The state at the prompt's last token. The critic's loss is kept out of the model."""
    state = output.hidden_states[-1][:, -from_end].detach().float()
    return functional.layer_norm(state, state.shape[-1:])
