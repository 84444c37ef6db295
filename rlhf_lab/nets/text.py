"""Reward networks for text: the members are heads on one pretrained encoder."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import Segments
from rlhf_lab.core.settings import Count
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.nets.ensemble import Ensemble
from rlhf_lab.nets.layers import Normaliser, stacked_mlp
from rlhf_lab.text.codec import SEPARATOR, TextCodec, unpack
from rlhf_lab.text.encoder import EncoderChoice, TextEncoder


class TextEnsemble(Ensemble):
    """A reward ensemble for text: the members are heads on one pretrained encoder.

    Args:
        normalise: Standardise the encoder's features.
        sparse: Has no effect.
    """

    batch_limit = 256
    encoder_class = TextEncoder
    idle_settings: tuple[str, ...] = ("sparse",)

    def __init__(
        self,
        spec: TextSpec,
        encoder: EncoderChoice,
        members: Count = 3,
        hidden: Sequence[Count] = (),
        tanh_output: bool = False,
        normalise: bool = True,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        self.spec, self.members, self.tanh_output = spec, members, tanh_output
        self.codec = TextCodec(spec)
        self.encoder = self.encoder_class(encoder, words=spec.task == "tags")
        features, inputs, outputs = self.sizes()
        self.normaliser = Normaliser(features, min_std=1e-3) if normalise else nn.Identity()
        self.heads = stacked_mlp(members, inputs, hidden, "leaky_relu", outputs)

    @abstractmethod
    def sizes(self) -> tuple[int, int, int]:
        """Of the features, and of a head's input and output."""

    @abstractmethod
    def examples(self, items: Segments) -> Tensor:
        """The features of these items, [N, features]."""

    @abstractmethod
    def score_texts(self, obs: Tensor, responses: Sequence[str]) -> Tensor:
        """The members' mean reward for each response, [B]."""

    @torch.no_grad()
    def calibrate_on_items(self, items: Segments) -> None:
        if isinstance(self.normaliser, Normaliser) and len(items) > 1:
            self.normaliser.update(self.examples(items[: self.batch_limit]))

    def export(self, folder: Path) -> None:
        """Fill this empty folder, if there is a format in which other programs load the network."""

    def inputs(self, features: Tensor) -> Tensor:
        """What the heads get, given standardised features."""
        return features

    def outputs(self, features: Tensor) -> Tensor:
        """[E * N, features] to [E, N, outputs]."""
        scores = self.heads(self.inputs(self.normaliser(features)).unflatten(0, (self.members, -1)))
        return scores.tanh() if self.tanh_output else scores


class Classifier(TextEnsemble):
    """r(text, class), for every class at once; for tags, at each word."""

    tasks = ("classes", "tags")

    def sizes(self) -> tuple[int, int, int]:
        return self.encoder.size, self.encoder.size, self.spec.choices

    def examples(self, items: Segments) -> Tensor:
        features = self.encoder(unpack(items.obs)).flatten(0, -2)
        return features[features.any(-1)]

    def scores(self, obs: Tensor) -> Tensor:
        """[E, B, bytes] to [E, B, P, K], with P at least the spec's."""
        features = self.encoder(unpack(obs))
        scores = self.outputs(features.flatten(0, -2)).view(*obs.shape[:2], -1, self.spec.choices)
        return functional.pad(scores, (0, 0, 0, max(0, self.spec.factors - scores.shape[2])))

    def logits(self, items: Segments) -> Tensor:
        return self.scores(items.obs[:, :, 0, 0])

    def rewards(self, obs: Tensor, action: Tensor) -> Tensor:
        """The log-probability of the answer."""
        logp = self.scores(obs).log_softmax(-1)[:, :, : action.shape[-1]]
        return (logp.gather(-1, action.clamp(min=0)[..., None])[..., 0] * (action >= 0)).sum(-1)

    @torch.no_grad()
    def best(self, obs: Tensor) -> Tensor:
        """[B, P]: the most probable class at each position, and -1 beyond the last word."""
        pieces = (self.scores(self.share(piece)) for piece in obs.split(self.batch_limit))
        best = torch.cat([scores.softmax(-1).mean(0).argmax(-1) for scores in pieces])
        words = 1 + (obs == ord(SEPARATOR)).sum(-1, keepdim=True)
        return best.masked_fill(torch.arange(best.shape[1], device=obs.device) >= words, -1)

    def score_texts(self, obs: Tensor, responses: Sequence[str]) -> Tensor:
        """A response is a class, or a sentence's tags with spaces between them."""
        rewards = []
        for text, response in zip(obs, responses, strict=True):
            names = response.split() if self.encoder.words else [response]
            if unknown := set(names) - set(self.spec.words):
                raise LabError(f"{min(unknown)!r} is not one of {', '.join(self.spec.words)}.")
            if len(names) != 1 + int((text == ord(SEPARATOR)).sum()):
                raise LabError(f"{response!r} does not have one tag for each word.")
            action = obs.new_tensor([[self.spec.words.index(n) for n in names]], dtype=torch.long)
            rewards.append(self(text[None], action))
        return torch.cat(rewards)


class ResponseEnsemble(TextEnsemble):
    """r(prompt, response), from the vectors p and r of the two texts: p, r and p·r.

    They are encoded apart, so that each distinct text is encoded once, and a long prompt cannot
    crowd its response out.
    """

    tasks = ("examples", "dialogue", "completion")

    def sizes(self) -> tuple[int, int, int]:
        return 2 * self.encoder.size, 3 * self.encoder.size, 1

    def inputs(self, features: Tensor) -> Tensor:
        return torch.cat([features, torch.mul(*features.chunk(2, -1))], -1)

    def examples(self, items: Segments) -> Tensor:
        return self._features(items.obs, self.codec.texts(items.action))

    def rewards(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.outputs(self._features(obs, self.codec.texts(action)))[..., 0]

    def score_texts(self, obs: Tensor, responses: Sequence[str]) -> Tensor:
        return self.outputs(self._features(obs, responses).repeat(self.members, 1)).mean(0)[:, 0]

    def _features(self, obs: Tensor, responses: Sequence[str]) -> Tensor:
        prompts = [text.rpartition(SEPARATOR)[2] for text in unpack(obs)]  # the line being answered
        return torch.cat(self.encoder([*prompts, *responses]).chunk(2), -1)
