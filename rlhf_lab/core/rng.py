"""Named random streams: what one part draws never shifts what another part gets."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from rlhf_lab.core.state import State

CPU = torch.device("cpu")


class Stream:
    """Random tensors on one device. A part finds the run's device here too."""

    def __init__(self, seed: int, name: str = "", device: torch.device = CPU) -> None:
        self.device = device
        self._seed = int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:7])
        self.generator = torch.Generator(device).manual_seed(self._seed)

    def child(self, name: str, device: torch.device | None = None) -> "Stream":
        return Stream(self._seed, name, device or self.device)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def gumbel(self, *shape: int) -> Tensor:
        """Added to logits, it makes their order that of draws without replacement."""
        return self.uniform(*shape).log_().neg_().log_().neg_()

    def integers(self, below: int, *shape: int) -> Tensor:
        return torch.randint(below, shape, generator=self.generator, device=self.device)

    def permutation(self, size: int) -> Tensor:
        return torch.randperm(size, generator=self.generator, device=self.device)

    def choice(self, logp: Tensor) -> Tensor:
        """An index for each row of [B, K] log-probabilities, from one draw however large K is."""
        bounds = logp.exp().cumsum(-1)
        return torch.searchsorted(bounds, (1 - self.uniform(len(logp), 1)) * bounds[:, -1:])[:, 0]

    def seed(self) -> int:
        """A seed for another library's generator."""
        return int(self.integers(2**31 - 2**16))

    @contextmanager
    def initialising(self) -> Iterator[None]:
        """Layers draw their first weights from torch's global generator: lend it this stream."""
        with torch.random.fork_rng(devices=[]), CPU:
            torch.default_generator.manual_seed(self.seed())
            yield

    def state_dict(self) -> State:
        return {"device": self.device.type, "generator": self.generator.get_state()}

    def load_state_dict(self, state: State) -> None:
        if state["device"] == self.device.type:
            self.generator.set_state(state["generator"])
        else:  # Another kind of generator cannot go on from there, but must not start over either.
            digest = hashlib.sha256(state["generator"].numpy().tobytes()).digest()
            self.generator.manual_seed(int.from_bytes(digest[:7]))


class DrawnAhead(Stream):
    """A stream whose next `normal(*shape)` is already drawn, since compiled code cannot draw."""

    def __init__(self, rng: Stream, *shape: int) -> None:
        vars(self).update(vars(rng))
        self.noise, self.used = rng.normal(*shape), False

    def normal(self, *shape: int) -> Tensor:
        if self.used or shape != self.noise.shape:
            return super().normal(*shape)
        self.used = True
        return self.noise
