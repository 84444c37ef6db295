"""Picks in-context examples (PromptPG: Lu et al., 2023; arXiv:2209.14610)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Scores
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Positive
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.text.codec import unpack
from rlhf_lab.text.encoder import EncoderChoice, TextEncoder

TAKEN = -1e9  # the logit of an example that is picked already; finite, to keep 0·ln 0 at 0


class Selector(Policy):
    """Draws examples without replacement, by the logits e(question)·e(example): PromptPG (Lu et
    al., 2023).
    """

    def __init__(
        self, spec: TextSpec, encoder: EncoderChoice, size: Count = 128, norm: Positive | None = 4.0
    ) -> None:
        super().__init__()
        self.cues, self.shots, self.norm = spec.cues, spec.factors, norm
        self.encoder = TextEncoder(encoder)
        self.project = nn.Linear(self.encoder.size, size)
        self.feature_size = size

    def features(self, obs: Tensor) -> Tensor:
        return self._logits(obs)[1]

    def greedy(self, obs: Tensor) -> Tensor:
        return self._logits(obs)[0].topk(self.shots).indices

    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        logits, _ = self._logits(obs)
        action = (logits + rng.gumbel(*logits.shape)).topk(self.shots).indices
        return action, draw_log_probs(logits, action).gather(-1, action[..., None])[..., 0]

    def score(self, obs: Tensor, action: Tensor) -> Scores:
        logits, features = self._logits(obs)
        draws = draw_log_probs(logits, action)
        logp, entropy = draws.gather(-1, action[..., None])[..., 0], -(draws.exp() * draws).sum(-1)
        return Scores(logp, entropy, action >= 0, logp.new_zeros(len(logp)), features)

    def baselines(self, rng: Stream) -> dict[str, Callable[[Tensor], Tensor]]:
        def nearest(obs: Tensor) -> Tensor:
            questions, examples = (functional.normalize(v) for v in self._vectors(obs))
            return (questions @ examples.T).topk(self.shots).indices

        return {
            "no examples": lambda obs: obs.new_full((len(obs), self.shots), -1, dtype=torch.long),
            "random examples": lambda obs: (
                rng.uniform(len(obs), len(self.cues)).topk(self.shots).indices
            ),
            "the nearest examples": nearest,
        }

    def _vectors(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        vectors = self.encoder([*unpack(obs), *self.cues])
        if self.norm is not None:  # raw vectors share a large part, which drowns out the rest
            vectors = self.norm * functional.normalize(vectors - vectors[len(obs) :].mean(0))
        return vectors[: len(obs)], vectors[len(obs) :]

    def _logits(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        questions, examples = map(self.project, self._vectors(obs))
        return questions @ examples.T, questions


def draw_log_probs(logits: Tensor, picks: Tensor) -> Tensor:
    """[B, C] logits and [B, k] picks, to the distribution that each was drawn from, [B, k, C]."""
    picked = functional.one_hot(picks, logits.shape[-1])
    return torch.where(picked.cumsum(1) > picked, TAKEN, logits[:, None]).log_softmax(-1)
