"""The rewards that need a model. They keep the paper's names, whatever model stands in."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.envs.dialogue.word_rewards import Turn
from rlhf_lab.text.classifier import TextClassifier
from rlhf_lab.text.encoder import EncoderChoice, TextEncoder
from rlhf_lab.text.words import UNKNOWN, split, without_marks

UNKNOWN_VALENCE = -0.5  # of a line with an unknown word


class ModelRewards:
    """The rewards of Saleh et al. (2020) that need a model. Each is loaded when first needed."""

    def __init__(
        self,
        rng: Stream,
        toxicity: str,
        toxic_label: str,
        emotion: str,
        valences: dict[str, float],
        infersent: str,
        use: str,
        word_vectors: str,
    ) -> None:
        self.classifier = cache(lambda name: TextClassifier(name, rng.device))
        self.encoder = cache(lambda name: TextEncoder(EncoderChoice(name)).to(rng.device))
        self.emotion, self.word_vectors = emotion, word_vectors
        self.valences = {label.casefold(): valence for label, valence in valences.items()}
        self.rewards: dict[str, Callable[[Sequence[Turn]], Tensor]] = {
            "toxicity": lambda turns: (
                -self.classifier(toxicity).chance([turn.reply for turn in turns], toxic_label)
            ),
            "bot_deepmoji": lambda turns: self._valence([turn.reply for turn in turns]),
            "user_deepmoji": lambda turns: self._valence([turn.answer for turn in turns]),
            "deepmoji_coherence": partial(coherence, self._emotions),
            "infersent_coherence": partial(coherence, lambda lines: self.encoder(infersent)(lines)),
            "USE_similarity": partial(coherence, lambda lines: self.encoder(use)(lines)),
            "word2vec_coherence": partial(coherence, self._mean_word_vectors),
        }

    def _emotions(self, lines: list[str]) -> Tensor:
        return functional.normalize(self.classifier(self.emotion).probabilities(lines), p=1)

    def _valence(self, lines: list[str]) -> Tensor:
        labels = self.classifier(self.emotion).labels
        if self.valences.keys().isdisjoint(labels):
            raise LabError(
                f"env.models.valences names none of the labels of {self.emotion}: "
                f"{', '.join(labels)}."
            )
        emotions = self._emotions(lines)
        valence = emotions @ emotions.new_tensor([self.valences.get(label, 0) for label in labels])
        unknown = valence.new_tensor([UNKNOWN in line for line in lines], dtype=torch.bool)
        return valence.masked_fill(unknown, UNKNOWN_VALENCE)

    def _mean_word_vectors(self, lines: list[str]) -> Tensor:
        encoder = self.encoder(self.word_vectors)
        table = encoder.model.get_input_embeddings().weight
        known = [" ".join(w for w in without_marks(split(line)) if w != UNKNOWN) for line in lines]
        rows = encoder.tokenizer(known, add_special_tokens=False).input_ids
        return torch.stack([table[row].sum(0) / max(len(row), 1) for row in rows])


def coherence(vectors: Callable[[list[str]], Tensor], turns: Sequence[Turn]) -> Tensor:
    """The cosine between each reply and its partner; 0 where either's vector is."""
    lines = [turn.reply for turn in turns] + [turn.partner for turn in turns]
    replies, partners = vectors(lines).chunk(2)
    return functional.cosine_similarity(replies, partners)
