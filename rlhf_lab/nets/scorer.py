"""A reward network for text that can be saved as a Hugging Face sequence classifier."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import Segments
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.nets.layers import Normaliser, StackedLinear
from rlhf_lab.nets.text import TextEnsemble
from rlhf_lab.text.chat import Content, is_conversation
from rlhf_lab.text.codec import SEPARATOR, unpack_contents
from rlhf_lab.text.encoder import EncoderChoice
from rlhf_lab.text.pair_encoder import PairEncoder, joined


class Scorer(TextEnsemble):
    """r(prompt, response) from one pass over both, as in Stiennon et al. (2020).

    The members are linear heads, so their mean exports as one Hugging Face classifier.

    Args:
        hidden: Has no effect.
        tanh_output: Has no effect.
    """

    tasks = ("preferences",)
    encoder_class = PairEncoder
    encoder: PairEncoder
    idle_settings = ("hidden", "tanh_output", "sparse")
    batch_limit = 64

    def __init__(self, spec: TextSpec, encoder: EncoderChoice, **settings: Any) -> None:
        settings.update(hidden=(), tanh_output=False)
        super().__init__(spec, encoder, **settings)
        if isinstance(self.normaliser, Normaliser):
            self.normaliser.limit = math.inf  # a clamp would not fold into that layer

    def sizes(self) -> tuple[int, int, int]:
        return self.encoder.size, self.encoder.size, 1

    def examples(self, items: Segments) -> Tensor:
        pieces = (
            items[at : at + self.batch_limit] for at in range(0, len(items), self.batch_limit)
        )
        return torch.cat([self._features(*map(unpack_contents, (p.obs, p.action))) for p in pieces])

    def rewards(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.outputs(self._features(unpack_contents(obs), unpack_contents(action)))[..., 0]

    def score_texts(self, obs: Tensor, responses: Sequence[Content]) -> Tensor:
        """As the export scores them: a decoder's last layer has no room for our bias."""
        scores = self._mean(unpack_contents(obs), responses)
        if self.encoder.format.portable and not self.encoder.head_has_bias:
            return scores - self._last_layer()[1]
        return scores

    def best(self, obs: Tensor) -> Tensor:
        """[B, 1], for a prompt and two responses: 0 or 1 for the better, and 2 for a tie."""
        rows: list[Any] = [
            row.split(SEPARATOR) if isinstance(row, str) else row for row in unpack_contents(obs)
        ]
        if any(len(row) != 3 or is_conversation(row) for row in rows):
            raise LabError(
                "This run compares two responses: give [prompt, response_a, response_b]."
            )
        prompts, a, b = zip(*rows, strict=True)
        first, second = self._mean(prompts * 2, a + b).chunk(2)
        return torch.where(first == second, 2, (second > first).long())[:, None]

    def export(self, folder: Path) -> None:
        self.encoder.export(folder, *self._last_layer())

    @torch.no_grad()
    def _last_layer(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that give the members' mean from the encoder's features."""
        layer = cast(StackedLinear, self.heads[0])
        weight, bias = layer.weight.mean(0)[:, 0], layer.bias.mean(0)[0]
        if isinstance(self.normaliser, Normaliser):
            weight = weight * self.normaliser.scale
            bias = bias - weight @ self.normaliser.mean
        return weight, bias

    @torch.no_grad()
    def _mean(self, prompts: Sequence[Content], responses: Sequence[Content]) -> Tensor:
        features = self._features(prompts, responses).repeat(self.members, 1)
        return self.outputs(features).mean(0)[:, 0]

    def _features(self, prompts: Sequence[Content], responses: Sequence[Content]) -> Tensor:
        return self.encoder([joined(*pair) for pair in zip(prompts, responses, strict=True)])
