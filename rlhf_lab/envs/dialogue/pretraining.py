"""Fits a VHRED to conversations, once, and keeps it in the cache."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import torch
from annotated_types import Ge
from torch import Tensor
from torch.distributions import kl_divergence
from torch.nn import functional

from rlhf_lab.core.cache import cache_folder, make_private
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.settings import Count, Natural, NonNegative, Positive
from rlhf_lab.data.language.conversations import Conversation
from rlhf_lab.data.language.vhred import FORMAT, read_vhred, write_vhred
from rlhf_lab.envs.text import digest, sample
from rlhf_lab.nets.optimiser import Optimiser
from rlhf_lab.nets.vhred import SIZES, VHRED
from rlhf_lab.text import words

log = logging.getLogger(__name__)

FEWEST_CONVERSATIONS = 20
FEWEST_WORDS = 10

Report = dict[str, float]


@dataclass
class Pretraining:
    """Trains VHRED (Serban et al., 2017) on the conversations, and caches it."""

    seed: Natural = 0
    vocabulary: Annotated[int, Ge(FEWEST_WORDS)] = 5000
    min_count: Count = 2
    embedding: Count = 128
    encoder: Count = 96
    hidden: Count = 256
    latent: Count = 32
    max_tokens: Annotated[int, Ge(2)] = 30
    max_lines: Annotated[int, Ge(2)] = 10
    context: Count = 5
    updates: Count = 700
    batch_size: Count = 16
    lr: Positive = 3e-3
    anneal_updates: Count = 200
    free_nats: NonNegative = 1.5

    @property
    def sizes(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in SIZES}

    def words(self, train: list[Conversation]) -> tuple[str, ...]:
        lines = (line for conversation in train for line in conversation)
        found = words.vocabulary(lines, self.vocabulary, self.min_count)
        if len(train) < FEWEST_CONVERSATIONS or len(found) < FEWEST_WORDS:
            raise LabError(
                f"{len(train)} conversations with {len(found) - 2} recurring words are too few to "
                f"pre-train on: it takes {FEWEST_CONVERSATIONS} and {FEWEST_WORDS} at the very "
                "least, and thousands to talk sense. Or name a model with env.checkpoint."
            )
        return found

    def obtain(
        self,
        model: VHRED,
        train: list[Conversation],
        held: list[Conversation],
        check: Callable[[], None],
    ) -> Report:
        """Give the model its weights: from the cache, or by training. `check` may interrupt."""
        path = cache_folder() / f"vhred-{FORMAT}" / f"{digest(self, train, held)[:24]}.safetensors"
        try:
            cached, report = read_vhred(path)
        except LabError:
            log.info(
                f"Pre-training a dialogue model on {len(train):,} conversations. This is done once."
            )
            started, rng = (
                time.monotonic(),
                Stream(self.seed, "pretraining", model.word_bias.device),
            )
            self.fit(model, train, rng, check)
            report = self.validate(model, unseen(held, train) or held, rng)
            report["seconds"] = time.monotonic() - started
            try:
                make_private(path.parent)
                write_vhred(path, model, report)
            except OSError as error:
                log.warning(f"The dialogue model cannot be cached: {first_line(error)}")
        else:
            model.load_state_dict(cached.state_dict())
        log.info(
            f"Dialogue model {path}: validation perplexity at most {report['perplexity']:.1f}, "
            f"latent KL {report['kl']:.2f} nats a reply."
        )
        return report

    def fit(
        self, model: VHRED, train: list[Conversation], rng: Stream, check: Callable[[], None]
    ) -> None:
        order = rng.child("order", CPU)
        with order.initialising():
            model.load_state_dict(VHRED(model.vocabulary, model.sizes).state_dict())
        lines = model.lines([line for lines in sample(train, 2000, order) for line in lines])
        counts = torch.bincount(lines[lines >= 0], minlength=len(model.vocabulary))
        model.word_bias.data = (counts + 0.5).log()  # so that no update goes on word frequencies
        optimiser, waiting = Optimiser(model.parameters(), self.lr), list[Conversation]()
        for update in range(1, self.updates + 1):
            check()
            waiting = waiting or sample(train, None, order)
            batch, waiting = waiting[: self.batch_size], waiting[self.batch_size :]
            nll, kl, tokens = self._bound(model, batch, rng, first=0)
            # Free bits: the first nats cost nothing, or the decoder would learn to ignore them.
            cost = min(1, update / self.anneal_updates) * kl.mean().clamp(min=self.free_nats)
            optimiser.lr = self.lr * min(update / 10, 1, 2.5 * (1 - (update - 1) / self.updates))
            optimiser.minimise(nll / len(kl) + cost, max_grad_norm=1.0)
            if update % math.ceil(self.updates / 10) == 0:
                perplexity = ((nll + kl.sum()) / tokens).exp().item()
                log.info(f"Pre-training: {update / self.updates:.0%}, perplexity {perplexity:.1f}")

    @torch.no_grad()
    def validate(self, model: VHRED, held: list[Conversation], rng: Stream) -> Report:
        """exp((NLL + KL) / tokens) over replies, which bounds their perplexity from above."""
        parts = [
            self._bound(model, held[at : at + 32], rng, first=1) for at in range(0, len(held), 32)
        ]
        nll, kl, tokens = zip(*parts, strict=True)
        bound = (sum(nll) + torch.cat(kl).sum()) / sum(tokens)
        return {
            "perplexity": bound.exp().item(),
            "kl": torch.cat(kl).mean().item(),
            "dialogues": len(held),
        }

    def _bound(
        self, model: VHRED, batch: list[Conversation], rng: Stream, first: int
    ) -> tuple[Tensor, Tensor, int]:
        """Of the lines from number `first` on: the total NLL, each one's KL, and their tokens."""
        counts = [min(len(lines), self.max_lines) for lines in batch]
        lines = model.lines([line for lines in batch for line in lines[: self.max_lines]])
        vectors = model.encode(lines)
        places = [(row, at) for row, count in enumerate(counts) for at in range(count)]
        rows, at = lines.new_tensor(places).T
        context, vectors, lines = (
            x[at >= first] for x in (model.contexts(vectors, counts)[rows, at], vectors, lines)
        )
        posterior = model.posterior.given(torch.cat([context, vectors], -1))
        latent = posterior.mean + posterior.stddev * rng.normal(*posterior.mean.shape)
        logits = model.logits(model.begin(context, latent), lines)
        nll = functional.cross_entropy(logits, lines[lines >= 0], reduction="sum")
        return nll, kl_divergence(posterior, model.prior.given(context)).sum(-1), len(logits)


def unseen(held: list[Conversation], train: list[Conversation]) -> list[Conversation]:
    """Those with under half of their exchanges in `train`: DailyDialog repeats many, reworded."""

    def exchanges(lines: Conversation) -> list[tuple[str, str]]:
        return list(pairwise("".join(filter(str.isalnum, line.lower())) for line in lines))

    seen = {pair for lines in train for pair in exchanges(lines)}
    return [
        lines for lines in held if 2 * sum(p in seen for p in exchanges(lines)) < len(lines) - 1
    ]
