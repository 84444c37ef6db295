"""A linear model of the labels, cheap enough to cross-validate before training starts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

from rlhf_lab.text.encoder import TextEncoder

Tokens = Sequence[int]
Embedder = Callable[[list[Tokens]], Tensor]
PIECE = 1024  # pairs at a time
WIDTH = 1024  # wider features are projected down to this
CONTENT = 64  # the main directions of the features, which checks may weigh
PENALTIES = [10 ** (power / 2) for power in range(-4, 6)]  # times the mean eigenvalue


class Probe:
    """Ridge regression without an intercept. It predicts each row from all the other rows.

    Args:
        features: [pair, feature], the first response's less the second's.
    """

    def __init__(self, features: Tensor) -> None:
        spectrum, directions = torch.linalg.eigh((features.T @ features).double())
        self.features = features @ directions.float()
        penalties = torch.tensor(PENALTIES) * spectrum.mean().clamp(min=1e-12)
        self.inverse = (1 / (spectrum[:, None] + penalties)).float()  # [feature, penalty]
        self.leverage = self.features.square() @ self.inverse

    @property
    def main_directions(self) -> Tensor:
        """[pair, direction]: the features, where the two responses differ most."""
        return self.features[:, -CONTENT:].clone()

    def held_out(self, targets: Tensor) -> Tensor:
        """Exact leave-one-out predictions, at the penalty whose squared error is least."""
        fitted = self.features @ ((targets @ self.features)[:, None] * self.inverse)
        left_out = (fitted - self.leverage * targets[:, None]) / (1 - self.leverage)
        return left_out[:, (left_out - targets[:, None]).square().sum(0).argmin()]


def differences(pairs: Iterator[tuple[Tokens, Tokens]], embedders: Sequence[Embedder]) -> Tensor:
    """A probe's features. Each embedder's get the same size, and length gets a fifth of that."""
    found: list[list[Tensor]] = [[] for _ in range(len(embedders) + 1)]
    while piece := list(islice(pairs, PIECE)):
        responses = [response for pair in piece for response in _after_common_start(*pair)]
        for parts, embed in zip(found, [_log_length, *embedders], strict=True):
            vectors = embed(responses).float().cpu()
            parts.append(_narrowed(vectors[::2] - vectors[1::2]))
    blocks = [torch.cat(parts) for parts in found]
    length, *others = (block / block.norm().clamp(min=1e-12) for block in blocks)
    return torch.cat([length / 5, *others], 1)


def mean_embedding(table: Tensor) -> Embedder:
    """The mean of a response's rows in a model's own table of token embeddings."""
    table = table.detach()
    return lambda responses: torch.stack(
        [table[list(tokens)].float().sum(0) / max(len(tokens), 1) for tokens in responses]
    )


def text_embedding(encoder: TextEncoder, decode: Callable[..., list[str]]) -> Embedder:
    def embed(responses: list[Tokens]) -> Tensor:
        vectors = encoder(decode(responses, skip_special_tokens=True))
        encoder.release()
        return vectors

    return embed


def _log_length(responses: list[Tokens]) -> Tensor:
    return torch.tensor([[len(tokens)] for tokens in responses]).log1p()


def _after_common_start(first: Tokens, second: Tokens) -> tuple[Tokens, Tokens]:
    """A reward model's sequences begin with the prompt."""
    unequal = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    start = next(unequal, min(len(first), len(second)))
    return first[start:], second[start:]


def _narrowed(vectors: Tensor) -> Tensor:
    if vectors.shape[1] <= WIDTH:
        return vectors
    same_each_time = torch.Generator().manual_seed(0)
    return vectors @ torch.randn(vectors.shape[1], WIDTH, generator=same_each_time)
