"""VHRED, a hierarchical dialogue model with a latent (Serban et al., 2017; arXiv:1605.06069)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from rlhf_lab.core.rng import Stream
from rlhf_lab.text import hub, words

END, UNKNOWN = 0, 1  # the end token also starts a line
SIZES = "embedding", "encoder", "hidden", "latent", "max_tokens", "context"


class Gaussian(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, latent: int) -> None:
        layers = nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh()
        super().__init__(*layers, nn.Linear(hidden, 2 * latent))

    def given(self, inputs: Tensor) -> Normal:
        mean, spread = self(inputs).chunk(2, -1)
        return Normal(mean, (functional.softplus(spread) + 1e-6).sqrt(), validate_args=False)


class VHRED(nn.Module):
    """Lines are [B, T] word numbers, with -1 after their end."""

    def __init__(self, vocabulary: Sequence[str], sizes: dict[str, int]) -> None:
        super().__init__()
        self.vocabulary, self.sizes = tuple(vocabulary), sizes
        self.numbers = {word: at for at, word in enumerate(vocabulary)}
        embedding, encoder, hidden, latent, self.max_tokens, self.memory = map(
            sizes.__getitem__, SIZES
        )
        self.embed = nn.Embedding(len(vocabulary), embedding)
        nn.init.normal_(self.embed.weight, std=0.2)
        self.encoder = nn.GRU(embedding, encoder, bidirectional=True)
        self.history = nn.GRU(2 * encoder, hidden, batch_first=True)
        self.prior = Gaussian(hidden, hidden, latent)
        self.posterior = Gaussian(hidden + 2 * encoder, hidden, latent)
        self.to_decoder = nn.Linear(hidden + latent, hidden)
        self.decoder = nn.GRU(embedding, hidden)
        self.to_embedding = nn.Linear(hidden, embedding)
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))

    def worker_parameters(self) -> list[nn.Parameter]:
        parts = self.to_decoder, self.decoder, self.to_embedding
        return [self.word_bias, *(parameter for part in parts for parameter in part.parameters())]

    def lines(self, texts: Sequence[str]) -> Tensor:
        rows = ([self.numbers.get(word, UNKNOWN) for word in words.split(text)] for text in texts)
        ids, _ = hub.pad(
            [[*row, END][: self.max_tokens] for row in rows], self.word_bias.device, filler=-1
        )
        return ids

    def texts(self, lines: Tensor) -> list[str]:
        return [words.join(self.vocabulary[at] for at in row if at >= 0) for row in lines.tolist()]

    def encode(self, lines: Tensor) -> Tensor:
        _, ends = self.encoder(self._embedded(_packed(lines, lines)))
        return torch.cat(list(ends), -1)

    def contexts(self, vectors: Tensor, counts: list[int]) -> Tensor:
        """For conversations of so many lines, [B, most + 1, hidden]: before each, and after all."""
        padded = nn.utils.rnn.pad_sequence(list(vectors.split(counts)), batch_first=True)
        return functional.pad(self.history(padded)[0], (0, 0, 1, 0))

    def context(self, conversations: Sequence[Sequence[str]]) -> Tensor:
        """[B, hidden], from the latest lines of each. A conversation may be empty."""
        latest = [lines[-self.memory :] for lines in conversations]
        counts = [len(lines) for lines in latest]
        if not any(counts):
            return self.word_bias.new_zeros(len(counts), self.history.hidden_size)
        vectors = self.encode(self.lines([line for lines in latest for line in lines]))
        return self.contexts(vectors, counts)[range(len(counts)), counts]

    def begin(self, context: Tensor, latent: Tensor) -> Tensor:
        """The decoder's first state, [1, B, hidden]."""
        return self.to_decoder(torch.cat([context, latent], -1)).tanh()[None]

    def logits(self, state: Tensor, lines: Tensor) -> Tensor:
        """For each word of these lines, in the order of `lines[lines >= 0]`."""
        before = functional.pad(lines[:, :-1], (1, 0), value=END)
        states, _ = self.decoder(self._embedded(_packed(before, lines)), state)
        states, _ = pad_packed_sequence(states, batch_first=True, total_length=lines.shape[1])
        return self._output(states[lines >= 0])

    def step(self, state: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """The next state, and the log-probabilities of the word after `last`."""
        _, state = self.decoder(self.embed(last)[None], state)
        return state, self._output(state[0]).log_softmax(-1)

    @torch.no_grad()
    def reply(self, context: Tensor, rng: Stream | None) -> tuple[Tensor, Tensor, Tensor]:
        """Latents, lines, and the log-probability of each latent and word. No `rng`: the modes."""
        prior = self.prior.given(context)
        latent = prior.mean + prior.stddev * rng.normal(*prior.mean.shape) if rng else prior.mean
        lines = context.new_full((len(context), self.max_tokens), -1, dtype=torch.long)
        logp = context.new_zeros(lines.shape)
        rows = torch.arange(len(lines), device=lines.device)
        state, last = self.begin(context, latent), torch.full_like(rows, END)
        for at in range(self.max_tokens):
            state, options = self.step(state, last)
            last = rng.choice(options) if rng else options.argmax(-1)
            lines[rows, at], logp[rows, at] = last, options.gather(1, last[:, None])[:, 0]
            going = last != END
            rows, state, last = rows[going], state[:, going], last[going]
            if not len(rows):
                break
        return latent, lines, torch.cat([prior.log_prob(latent).sum(-1, keepdim=True), logp], 1)

    def _embedded(self, packed: PackedSequence) -> PackedSequence:
        return PackedSequence(self.embed(packed.data), *packed[1:])

    def _output(self, states: Tensor) -> Tensor:
        return functional.linear(self.to_embedding(states), self.embed.weight, self.word_bias)


def _packed(ids: Tensor, lines: Tensor) -> PackedSequence:
    return pack_padded_sequence(
        ids, (lines >= 0).sum(1).cpu(), batch_first=True, enforce_sorted=False
    )
