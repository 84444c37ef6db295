"""Beam search for a dialogue model, with the selection rules of Saleh et al. (2020)."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.rng import Stream
from rlhf_lab.nets.vhred import END, UNKNOWN, VHRED

Selection = Literal["priority", "length"]
TOO_MANY_UNKNOWN = 3


@torch.no_grad()
def beam_search(model: VHRED, state: Tensor, width: int) -> Tensor:
    """The likeliest lines from one first state of the decoder, best first: [width, T]."""
    lines, totals = state.new_full((1, 1), END, dtype=torch.long), state.new_zeros(1)
    over = totals.bool()
    for _ in range(model.max_tokens):
        state, options = model.step(state, lines[:, -1].clamp(min=0))
        options[over] = -torch.inf
        options[over, END] = 0  # a finished line goes on competing as it is
        totals, best = (totals[:, None] + options).flatten().topk(min(width, options.shape[1]))
        source, word = best // options.shape[1], best % options.shape[1]
        lines = torch.cat([lines[source], word.masked_fill(over[source], -1)[:, None]], 1)
        state, over = state[:, source], word == END
        if over.all():
            break
    return functional.pad(lines[:, 1:], (0, model.max_tokens + 1 - lines.shape[1]), value=-1)


def select(beams: Tensor, rule: Selection, rng: Stream) -> Tensor:
    """Draws one of those that say something: by rank, or in proportion to length."""
    valid = beams[(beams[:, 0] != END) & ((beams == UNKNOWN).sum(1) < TOO_MANY_UNKNOWN)]
    if len(valid) < 2:
        return valid[0] if len(valid) else beams[rng.integers(len(beams))]
    ranks = torch.arange(len(valid), device=beams.device)
    weights = ranks.flip(0) if rule == "priority" else (valid > END).sum(1)
    return valid[rng.choice(weights.log()[None])[0]]
