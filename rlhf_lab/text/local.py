"""Greedy answers from a local model, causal or encoder-decoder."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rlhf_lab.core.errors import LabError
from rlhf_lab.text import hub

log = logging.getLogger(__name__)

PREFIX_BYTES = 2**29  # the most that kept keys and values may take up

Tokens = tuple[int, ...]


class LocalModel:
    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import DynamicCache, DynamicLayer

        self.causal = not hub.load_config(name).is_encoder_decoder
        kind = "AutoModelForCausalLM" if self.causal else "AutoModelForSeq2SeqLM"
        self.model, self.tokenizer = hub.load_model(name, kind).to(device), hub.load_tokenizer(name)
        self.name, self.device, self.warned = name, device, False
        layers = DynamicCache(config=self.model.config).layers
        self.reuses = self.causal and all(type(layer) is DynamicLayer for layer in layers)
        self.prefixes: dict[Tokens, Tensor] = {}  # [token, layer, keys and values, head, width]

    @torch.no_grad()
    def complete(self, prompts: Sequence[str], max_tokens: int) -> list[str]:
        filler = self.tokenizer.pad_token_id or self.tokenizer.eos_token_id or 0

        def write(batch: list[Sequence[int]]) -> list[str]:
            ids, mask = hub.pad(batch, self.device, self.causal, filler)
            with hub.precision(self.model):
                written = self.model.generate(
                    ids,
                    attention_mask=mask,
                    max_new_tokens=max_tokens,
                    do_sample=False,
                    pad_token_id=filler,
                )
            new = written[:, ids.shape[1] :] if self.causal else written
            return self.tokenizer.batch_decode(new, skip_special_tokens=True)

        return hub.in_batches(self._tokenise(prompts, max_tokens * self.causal), write, 8192)

    @torch.no_grad()
    def choose(self, prompts: Sequence[str], options: Sequence[str]) -> list[str]:
        """Decodes greedily among the options' tokens, until one option is left."""
        ending = "\n" if self.causal else ""  # so that no option is the start of another
        spelled = self.tokenizer(
            [f" {o}{ending}" for o in options], add_special_tokens=not self.causal
        )
        spellings = dict(zip(map(tuple, spelled.input_ids), options, strict=True))
        if len(spellings) < len(options):
            raise LabError(f"{self.name} cannot tell some of the answers apart. Reword them.")
        rows = self._tokenise(prompts, max(map(len, spellings)))
        examples = self._tokenise([text.rpartition("\n\n")[0] for text in prompts], 0)
        shared = [len(hub.common_start(a, b[:-1])) for a, b in zip(examples, rows, strict=True)]
        left = [list(spellings) for _ in rows]
        while unsettled := [at for at, own in enumerate(left) if len(own) > 1]:
            for batch in hub.similar_lengths([len(rows[at]) - shared[at] for at in unsettled]):
                which = [unsettled[at] for at in batch]
                answers = [hub.common_start(*left[at]) for at in which]
                logits = self.next_logits(
                    [rows[at] for at in which], answers, [shared[at] for at in which]
                )
                for at, done, own in zip(which, answers, logits.cpu(), strict=True):
                    nexts = [tokens[len(done)] for tokens in left[at]]
                    best = nexts[int(own[nexts].argmax())]
                    left[at] = [tokens for tokens in left[at] if tokens[len(done)] == best]
        return [spellings[tokens] for (tokens,) in left]

    def _tokenise(self, texts: Sequence[str], reserve: int) -> list[Tokens]:
        room = hub.context_size(self.model.config, self.tokenizer) - reserve
        if room < 1:
            raise LabError(f"max_new_tokens={reserve} leaves {self.name} no room for a prompt.")
        rows = self.tokenizer(list(texts), verbose=False).input_ids
        if not self.warned and max(map(len, rows)) > room:
            self.warned = True
            log.warning(f"Some prompts lose their start: {self.name} takes {room} tokens of them.")
        return [tuple(row[-room:]) for row in rows]

    def next_logits(self, rows: list[Tokens], answers: list[Tokens], shared: list[int]) -> Tensor:
        """Logits of the token after `answers`. A row's first `shared` tokens recur in others."""
        if not self.causal:
            start = self.model.config.decoder_start_token_id
            decoded, real = hub.pad([(start, *tokens) for tokens in answers], self.device)
            with hub.precision(self.model):
                logits = self.model(*hub.pad(rows, self.device), decoder_input_ids=decoded).logits
            return logits[range(len(rows)), real.sum(1) - 1]
        shared = shared if self.reuses else [0] * len(rows)
        prefixes = [row[:count] for row, count in zip(rows, shared, strict=True)]
        rest = [row[count:] + own for row, count, own in zip(rows, shared, answers, strict=True)]
        ids, mask = hub.pad(rest, self.device, left=True)
        past = None
        if any(shared):
            mask = torch.cat([hub.pad(prefixes, self.device)[1], mask], 1)
            past = self._recall(prefixes)
        return hub.run_causal(self.model, ids, mask, cache=past).logits[:, -1]

    def _recall(self, prefixes: list[Tokens]) -> object:
        """The keys and values of these tokens. The same examples come before many questions."""
        from transformers import DynamicCache

        if sum(kept.nbytes for kept in self.prefixes.values()) > PREFIX_BYTES:
            self.prefixes.clear()
        new = [prefix for prefix in dict.fromkeys(prefixes) if prefix not in self.prefixes]
        for batch in hub.similar_lengths([len(prefix) for prefix in new]):
            ids, mask = hub.pad([new[at] or (0,) for at in batch], self.device)
            layers = hub.run_causal(self.model, ids, mask, use_cache=True).cache.layers
            states = torch.stack([torch.stack([layer.keys, layer.values]) for layer in layers])
            for at, own in zip(batch, states.permute(2, 4, 0, 1, 3, 5), strict=True):
                self.prefixes[new[at]] = own[: len(new[at])].clone()
        padded = pad_sequence([self.prefixes[prefix] for prefix in prefixes], batch_first=True)
        return DynamicCache([tuple(layer) for layer in padded.permute(2, 3, 0, 4, 1, 5)])
