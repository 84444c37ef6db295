"""Texts to vectors, through any Hugging Face encoder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Ge
from torch import Tensor, nn

from rlhf_lab.core.cache import Cache
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.settings import Natural, Positive
from rlhf_lab.text import hub
from rlhf_lab.text.codec import SEPARATOR
from rlhf_lab.text.reward_format import Format

log = logging.getLogger(__name__)

CHARACTERS_A_TOKEN = 16  # far more than any text averages, so that a cut there loses no token
PIECE = 1024  # texts to tokenise at a time


@dataclass
class EncoderChoice:
    """The `encoder` of a config. Each network that takes it loads a copy of its own.

    Example:
        `python train.py env=topics encoder.name=google-bert/bert-base-cased`

    Args:
        name: Any Hugging Face encoder, or a folder.
        fine_tune: Train it too. Otherwise it is frozen, with its features cached on disk.
        tune_embeddings: Also fine-tune the word embeddings, which are most of the weights.
        lr: The learning rate of a fine-tuned encoder.
        layers: Use only the first so many; 0: the embeddings alone; None: all.
        pooling: A text's vector: the mean of its tokens', or the first.
        max_tokens: Longer texts are cut; longer sentences to tag are read in pieces.
        reward_format: For `env=text_preferences`: how a prompt and a response are laid out.
            None: `plain`, unless the encoder is a reward model already.
        mend_texts: Add no chat markers to text that has them. Off in runs of release 0.2.
    """

    name: str
    fine_tune: bool = False
    tune_embeddings: bool = False
    lr: Positive = 5e-5
    layers: Natural | None = None
    pooling: Literal["mean", "first"] = "mean"
    max_tokens: Annotated[int, Ge(8)] = 100
    reward_format: Format | None = "auto"
    mend_texts: bool = True

    @property
    def idle_settings(self) -> tuple[str, ...]:
        return () if self.fine_tune else ("tune_embeddings", "lr")


class TextEncoder(nn.Module):
    """A vector for each text or, with `words`, for each of its words. If frozen, it caches them."""

    cached_as = "features"

    def __init__(self, choice: EncoderChoice, words: bool = False) -> None:
        super().__init__()
        config = hub.load_config(choice.name)
        depth = config.get_text_config().num_hidden_layers
        if (choice.layers or 0) > depth:
            raise LabError(
                f"encoder.layers={choice.layers}, but {choice.name} has {depth}. "
                "Set encoder.layers=null for all."
            )
        config.get_text_config().num_hidden_layers = (
            depth if choice.layers is None else choice.layers
        )
        self.tokenizer = hub.load_tokenizer(choice.name, words)
        with hub.float32_weights(choice.fine_tune):
            self.model, self.size = self._load(choice.name, config)
        self.words, self.pooling = words, choice.pooling
        self.max_tokens = min(
            choice.max_tokens, hub.context_size(self.model.config, self.tokenizer)
        )
        self.warned = False
        self.cache: Cache | None = None
        if choice.fine_tune:
            self.model.requires_grad_(True)
            self.model.get_input_embeddings().requires_grad_(choice.tune_embeddings)
            for parameter in self.model.parameters():
                parameter.own_lr = choice.lr
        else:
            maker = hub.version(choice.name), choice.layers, words, self.pooling, self.max_tokens
            self.cache = Cache(self.cached_as, maker)
        hub.save_trained_only(self.model)

    def forward(self, texts: Sequence[str]) -> Tensor:
        """[B, size]; or [B, most words, size], padded with zeros."""
        if self.cache is None:
            distinct = list(dict.fromkeys(texts))
            found = dict(zip(distinct, self._encode(distinct), strict=True))
            vectors = nn.utils.rnn.pad_sequence([found[text] for text in texts], batch_first=True)
        else:
            kept = self.cache.get(texts, self._encode_to_bytes)
            width = max(map(len, kept))
            flat = np.frombuffer(bytearray().join(b.ljust(width, b"\0") for b in kept), np.float32)
            vectors = torch.from_numpy(flat).view(len(texts), -1, self.size).to(self.model.device)
        return vectors if self.words else vectors[:, 0]

    def release(self) -> None:
        """Leave the cached vectors to the disk, for a caller that keeps its own."""
        if self.cache is not None:
            self.cache.memory.clear()

    def digests(self, texts: Sequence[str]) -> np.ndarray:
        """Equal for texts that are read as the same tokens."""
        pieces = (list(texts[at : at + PIECE]) for at in range(0, len(texts), PIECE))
        return np.array([hash(tuple(row)) for piece in pieces for row in self._tokenise(piece)])

    def _load(self, name: str, config: Any) -> tuple[Any, int]:
        """The model, and the size of its vectors."""
        model = hub.load_model(name, "AutoModel", config=config)
        return model.get_encoder() if config.is_encoder_decoder else model, config.hidden_size

    @torch.no_grad()
    def _encode_to_bytes(self, texts: list[str]) -> list[bytes]:
        return [vectors.cpu().numpy().tobytes() for vectors in self._encode(texts)]

    def _encode(self, texts: list[str]) -> list[Tensor]:
        """[1, size] or [words, size] for each text."""
        if not self.words:
            return [self._pool(states) for states in self._states(self._tokenise(texts))]
        windows = [self._windows(text.split(SEPARATOR)) for text in texts]
        states = iter(self._states([ids for sentence in windows for ids, _ in sentence]))
        return [torch.cat([next(states)[firsts] for _, firsts in sentence]) for sentence in windows]

    def _pool(self, states: Tensor) -> Tensor:
        return states.mean(0, keepdim=True) if self.pooling == "mean" else states[:1]

    def _tokenise(self, texts: list[str]) -> list[list[int]]:
        texts = [text[: CHARACTERS_A_TOKEN * self.max_tokens] for text in texts]
        rows = self.tokenizer(texts, truncation=True, max_length=self.max_tokens).input_ids
        self._mention_cuts(any(len(row) == self.max_tokens for row in rows))
        return [row or [self.tokenizer.eos_token_id] for row in rows]

    def _mention_cuts(self, cut: bool) -> None:
        if cut and not self.warned:
            self.warned = True
            log.warning(f"Some texts are cut to {self.max_tokens} tokens, the max_tokens setting.")

    def _windows(self, words: list[str]) -> list[tuple[list[int], list[int]]]:
        """Stretches of whole words that fit: their tokens, and where each word's first one is."""
        tokens = self.tokenizer(words, is_split_into_words=True, verbose=False)
        owners = tokens.word_ids()
        pieces: list[list[int]] = [[] for _ in words]
        for token, owner in zip(tokens.input_ids, owners, strict=True):
            if owner is not None:
                pieces[owner].append(token)
        inner = [at for at, owner in enumerate(owners) if owner is not None] or [len(owners)]
        opening, closing = tokens.input_ids[: inner[0]], tokens.input_ids[inner[-1] + 1 :]
        room = self.max_tokens - len(closing)
        windows: list[tuple[list[int], list[int]]] = []
        for piece in pieces:
            piece = piece[: room - len(opening)] or [self.tokenizer.unk_token_id or 0]
            if not windows or len(windows[-1][0]) + len(piece) > room:
                windows.append((list(opening), []))
            ids, firsts = windows[-1]
            firsts.append(len(ids))
            ids += piece
        return [(ids + closing, firsts) for ids, firsts in windows]

    def _states(self, rows: list[list[int]]) -> list[Tensor]:
        """The last layer's states for each row of tokens."""

        def read(batch: list[Sequence[int]]) -> list[Tensor]:
            ids, mask = hub.pad(batch, self.model.device, filler=self.tokenizer.pad_token_id or 0)
            with hub.precision(self.model):
                last = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
            return [own[: len(row)] for row, own in zip(batch, last, strict=True)]

        return hub.in_batches(rows, read)


class QuickEncoder(TextEncoder):
    """A frozen encoder that computes in bfloat16 on a CPU that has instructions for it.

    That halves the time, and moves a vector by about 1%. Such vectors have a cache of their own,
    so a trained reward never meets them. Any that are cached in float32 are used as they are.
    """

    exact: Cache | None = None

    def __init__(self, choice: EncoderChoice, device: torch.device) -> None:
        super().__init__(choice)
        self.to(device)
        # Elsewhere bfloat16 is emulated, and slower than float32.
        if self.cache and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
            self.exact, self.cache = self.cache, Cache("features-bfloat16", self.cache.digest)
            self.model.bfloat16()

    def _encode_to_bytes(self, texts: list[str]) -> list[bytes]:
        found = self.exact.stored(texts) if self.exact else {}
        if new := [text for text in texts if text not in found]:
            found |= zip(new, super()._encode_to_bytes(new), strict=True)
        return [found[text] for text in texts]
