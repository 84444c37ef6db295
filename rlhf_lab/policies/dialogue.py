"""VHRED as a policy. An action's first factor is the latent, the manager's; the rest are words."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Scores
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.core.state import State
from rlhf_lab.data.language.vhred import NAME, write_vhred
from rlhf_lab.nets.vhred import VHRED
from rlhf_lab.policies.tokens import score_tokens
from rlhf_lab.text.codec import SEPARATOR, unpack


class DialoguePolicy(Policy):
    """VHRED as a hierarchical policy: a manager picks a latent, a worker the words (Saleh et al.,
    2020).
    """

    def __init__(self, spec: TextSpec, reparameterise: bool = False) -> None:
        super().__init__()
        self.model, self.start = (VHRED(spec.words, spec.sizes) for _ in range(2))
        self.model.posterior.requires_grad_(False)
        self.start.requires_grad_(False)
        self.latent, self.reparameterise = spec.latent, reparameterise
        self.feature_size = spec.sizes["hidden"]

    def start_from(self, weights: State) -> None:
        self.model.load_state_dict(weights)
        self.start.load_state_dict(weights)

    def features(self, obs: Tensor) -> Tensor:
        return _context(self.model, obs)

    def greedy(self, obs: Tensor) -> Tensor:
        return self._reply(obs, None)[0]

    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        return self._reply(obs, rng)

    def score(self, obs: Tensor, action: Tensor) -> Scores:
        return self._score(self.model, obs, action)

    def ref_log_probs(self, obs: Tensor, action: Tensor) -> Tensor:
        return self._score(self.start, obs, action).logp

    def worker_parameters(self) -> list[nn.Parameter]:
        return self.model.worker_parameters()

    def export(self, folder: Path) -> None:
        write_vhred(folder / NAME, self.model, {})

    def _reply(self, obs: Tensor, rng: Stream | None) -> tuple[Tensor, Tensor]:
        latent, lines, logp = self.model.reply(self.features(obs), rng)
        return torch.cat([latent, lines.float()], 1), logp

    def _score(self, model: VHRED, obs: Tensor, action: Tensor) -> Scores:
        latent, lines = action[:, : self.latent], action[:, self.latent :].long()
        context = _context(model, obs)
        prior = model.prior.given(context)
        manager = prior.log_prob(latent), prior.entropy()
        if self.reparameterise:
            latent = prior.mean + prior.stddev * ((latent - prior.mean) / prior.stddev).detach()
        worker = score_tokens(model.logits(model.begin(context, latent), lines), lines)
        logp, entropy = (
            torch.cat([first.sum(-1, keepdim=True), rest], 1)
            for first, rest in zip(manager, worker, strict=True)
        )
        mask = functional.pad(lines >= 0, (1, 0), value=True)
        return Scores(logp, entropy, mask, logp.new_zeros(len(logp)), context)


def _context(model: VHRED, obs: Tensor) -> Tensor:
    return model.context([text.split(SEPARATOR) for text in unpack(obs)])
