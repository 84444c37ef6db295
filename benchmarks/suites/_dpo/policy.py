"""distilgpt2 with an adapter on its last hidden state, which reads all else from the pool."""

import math
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models
from torch import Tensor, nn
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast
from trl.trainer.utils import FusedCausalLMOutput

from benchmarks.suites._dpo.pool import LENGTH, MODEL, VOCABULARY, Pool

RANK = 16


class Frozen:
    """What no run changes."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.head = pool, pool.head - pool.head.mean(0)
        self.std, self.mean = torch.std_mean(pool.states[:2000, :-1].float(), (0, 1))
        self.probs = torch.empty(len(pool.tokens), LENGTH, VOCABULARY, dtype=torch.bfloat16)
        for probs, states in zip(self.probs.split(256), pool.states.split(256), strict=True):
            probs.copy_((states[:, :-1].float() @ self.head.T).softmax(-1))
        sequences = torch.cat([pool.prompt[:, None], pool.tokens], 1).tolist()
        self.places = {tuple(tokens): at for at, tokens in enumerate(sequences)}
        names = AutoTokenizer.from_pretrained(MODEL).convert_ids_to_tokens(pool.vocabulary.tolist())
        words = Tokenizer(models.WordLevel({name: at for at, name in enumerate(names)}))
        words.decoder = decoders.ByteLevel()
        self.tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")


class Policy(GPT2LMHeadModel):
    """TRL takes it as any model. A prompt is one token, and the reference's log-probs are 0."""

    def __init__(self, frozen: Frozen) -> None:
        ids = {"bos_token_id": None, "eos_token_id": None}
        super().__init__(GPT2Config(vocab_size=VOCABULARY, n_layer=0, n_positions=1, **ids))
        self.requires_grad_(False).get_input_embeddings().weight.copy_(frozen.head)
        self.frozen, width = frozen, frozen.head.shape[1]
        self.down = nn.Parameter(torch.randn(width + 1, RANK) / 48)  # the last row is a bias
        self.up = nn.Parameter(torch.zeros(width, RANK))

    def forward(self, input_ids: Tensor, **_: Any) -> FusedCausalLMOutput:
        ratios = self.log_ratios([self.frozen.places[tuple(row)] for row in input_ids.tolist()])
        unused = torch.zeros_like(ratios)  # TRL only logs these
        return FusedCausalLMOutput(
            log_probs=ratios, entropy=unused, mean_logits=unused, is_top1=unused.bool()
        )

    def codes(self, states: Tensor) -> Tensor:
        """The adapter adds `codes @ up.T` to the states."""
        standard = (states.float() - self.frozen.mean) / self.frozen.std
        return standard @ self.down[:-1] + 8 * self.down[-1]

    def log_ratios(self, rows: Any, scale: float = 1.0) -> Tensor:
        """[row, token]: ln π/π_ref, with the adapter's output multiplied by `scale`."""
        frozen, pool = self.frozen, self.frozen.pool
        codes = scale * self.codes(pool.states[rows, :-1]).flatten(0, 1)
        head, probs = frozen.head @ self.up, frozen.probs[rows].flatten(0, 1).float()
        shifts = (codes * head[pool.tokens[rows].flatten()]).sum(-1)
        return (shifts - _LogMeanExp.apply(codes, head, probs)).view(-1, LENGTH)

    @torch.no_grad()
    def gains(self, rows: Tensor, kls: tuple[float, float]) -> tuple[list[float], list[float]]:
        """The true reward gained at each of two KLs, and the adapter's scales that give them.

        Both are importance-sampled from these completions at three scales, and interpolated.
        """
        reward = self.frozen.pool.score[rows].sigmoid()

        def measure(scale: float, count: int) -> tuple[float, float]:
            ratios = torch.cat([self.log_ratios(x, scale).sum(1) for x in rows[:count].split(32)])
            logp = ratios.log_softmax(0)
            gain = logp.exp() @ reward[:count] - reward[:count].mean()
            return math.sqrt(logp.exp() @ (logp + math.log(count))), float(gain)

        scale, wanted = 0.05, np.sqrt(kls)
        for count in 256, 512, 1024:
            scale *= (wanted[0] / measure(scale, count)[0]) ** 0.9
        scales = scale * np.array([0.9, 1.2, 1.1 * wanted[1] / wanted[0]])
        roots, gains = np.array([measure(own, len(rows)) for own in scales]).T
        gains, scales = (np.polyval(np.polyfit(roots, y, 2), wanted) for y in (gains, scales))
        return gains.tolist(), scales.tolist()


class _LogMeanExp(torch.autograd.Function):
    """ln of the mean of exp(codes @ head.T) under `probs`, in far fewer passes than autograd's."""

    @staticmethod
    def forward(context: Any, codes: Tensor, head: Tensor, probs: Tensor) -> Tensor:
        terms = codes @ head.T
        largest = terms.amax(-1)
        terms.sub_(largest[:, None]).clamp_(min=-40).exp_().mul_(probs)  # denormals are slow
        total = terms.sum(-1)
        context.save_for_backward(codes, head, terms, total)
        return (total / probs.sum(-1)).log() + largest

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        codes, head, terms, total = context.saved_tensors
        weights = (gradient / total)[:, None]
        return terms @ head * weights, terms.T @ (codes * weights), None
