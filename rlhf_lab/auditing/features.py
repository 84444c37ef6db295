"""What the audit's reward models see of each distinct pair."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.auditing.comparisons import Comparisons
from rlhf_lab.core.records import Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.text_preferences import TextPreferences
from rlhf_lab.data.trajectory_preferences import TrajectoryPreferences
from rlhf_lab.text.encoder import TextEncoder

PIECE = 512  # texts between reports of progress
EMBEDDING_SIZE = 0.3  # of a coordinate, beside the two plain features' 1


@dataclass(frozen=True)
class Features:
    pairs: Segments
    spec: Spec
    raw: bool  # whether they have yet to be standardised
    lengths: np.ndarray  # [pairs, 2]: in characters or steps
    alike: np.ndarray  # [pairs]: the sides differ, but not in anything that the encoder reads


def trajectory_features(file: TrajectoryPreferences, compared: Comparisons) -> Features:
    order = np.argsort(file.sides[compared.rows], 1)
    pairs = file.pairs[torch.from_numpy(compared.rows)[:, None], torch.from_numpy(order)]
    return Features(pairs, file.spec, True, pairs.mask.sum(-1).numpy(), np.zeros(len(pairs), bool))


def text_features(
    file: TextPreferences,
    compared: Comparisons,
    encoder: TextEncoder,
    advance: Callable[[int], None],
) -> Features:
    """A response is one step, which observes its embedding, length and likeness to the prompt."""
    vectors = torch.empty(len(file.texts), encoder.size)
    for at in range(0, len(file.texts), PIECE):
        piece = file.texts[at : at + PIECE]
        vectors[at : at + PIECE] = functional.normalize(encoder(piece), dim=1)
        encoder.release()
        advance(len(piece))
    prompts, responses = torch.from_numpy(file.parts).T
    lengths = torch.tensor([len(text) for text in file.texts])[responses]
    pieces = zip(prompts.split(PIECE), responses.split(PIECE), strict=True)
    likeness = torch.cat(
        [(vectors[prompt] * vectors[response]).sum(1) for prompt, response in pieces]
    )
    vectors = vectors[responses]
    sides = torch.from_numpy(compared.sides)
    alike = torch.cat(
        [vectors[piece].diff(dim=1).norm(dim=(1, 2)) < 1e-4 for piece in sides.split(PIECE)]
    )
    plain = torch.stack([lengths.log1p(), likeness], 1)
    plain = (plain - plain.mean(0)) / (plain.std(0, correction=0) + 1e-6)
    vectors = torch.cat([_half_whitened(vectors), plain], 1)
    obs = vectors[sides][:, :, None]
    pairs = Segments(obs, obs[..., :0], torch.ones(obs.shape[:3], dtype=torch.bool), sides)
    return Features(pairs, Spec(obs.shape[3:]), False, lengths[sides].numpy(), alike.numpy())


def _half_whitened(vectors: Tensor) -> Tensor:
    """Topic fills an embedding's main directions. Left alone they would drown the rest; levelled
    fully, the faintest would be noise."""
    vectors -= vectors.mean(0)
    variances, axes = torch.linalg.eigh((vectors.T @ vectors).double() / len(vectors))
    spreads = variances.clamp(min=1e-4 * float(variances.mean()) + 1e-20).sqrt()
    return vectors @ (axes * (spreads * spreads.mean()).rsqrt() * EMBEDDING_SIZE).float()
