"""The steps taken so far."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.records import Segments, Steps
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.core.state import Stateful
from rlhf_lab.core.table import Columns, Table


class Replay(Stateful):
    """The latest `capacity` steps: a row for each moment, a column for each copy."""

    saved: ClassVar[tuple[str, ...]] = ("table", "age", "cuts")

    def __init__(self, spec: Spec, copies: int, capacity: int, device: torch.device) -> None:
        self.copies = copies
        self.device = device
        self.table = Table(device, math.ceil(capacity / copies))
        self.actions = ActionSpace(spec).to(device)
        self.age = torch.zeros(copies, dtype=torch.long, device=device)
        self.cuts = torch.zeros(0, dtype=torch.long, device=device)

    def __len__(self) -> int:
        return (self.table.stop - self._first_row) * self.copies

    def add(self, steps: Steps) -> None:
        time = self.table.numbers(0, len(steps) + 1)[:, None]
        began = torch.where(steps.terminated | steps.truncated, time[1:], -self.age)
        ages = time - torch.cat([-self.age[None], began]).cummax(0).values
        self.age = ages[-1].clone()
        columns = {
            name: getattr(steps, name) for name in ("action", "logp", "terminated", "truncated")
        }
        self.table.append({**columns, "age": ages[:-1], **self._obs_columns(steps)})

    def cut(self) -> None:
        """The running episodes were abandoned: count their last steps as truncated."""
        self.cuts = torch.cat([self.cuts, self.cuts.new_tensor([self.table.stop - 1])])
        self.age = torch.zeros_like(self.age)

    def ids(self, steps: int) -> Tensor:
        """The ids of about the latest `steps` steps, [time, copy]."""
        start = max(self._first_row, self.table.stop - math.ceil(steps / self.copies))
        ids = self.table.numbers(start * self.copies, self.table.stop * self.copies)
        return ids.view(-1, self.copies)

    def latest(self, steps: int) -> Steps:
        return self[self.ids(steps)]

    def sample(self, count: int, rng: Stream, history: int | None = None) -> Steps:
        """Uniformly from the latest `history` steps, or from all."""
        held = min(len(self), history or len(self))
        return self[self.table.stop * self.copies - held + rng.integers(held, count)]

    def __getitem__(self, ids: Tensor) -> Steps:
        row, copy = ids // self.copies, ids % self.copies
        obs, next_obs = self._read_obs(row, copy)
        action, logp = (self.table.read(name, row, copy) for name in ("action", "logp"))
        return Steps(obs, action, next_obs, logp, *self._endings(row, copy), ids)

    def segment_starts(self, length: int, history: int) -> Tensor:
        """The ids, within the latest `history` steps, at which a segment may start.

        A segment has `length` steps, or is a whole short episode, or runs into a termination.
        That last kind is how an annotator gets to see what ends an episode.
        """
        ids = self.ids(history)
        row, copy = ids // self.copies, ids % self.copies
        terminated, truncated = self._endings(row, copy)
        time, last = row - row[0], len(ids) - 1
        end = torch.where(terminated | truncated, time, last).flip(0).cummin(0).values.flip(0)
        whole = (self.table.read("age", row, copy) == 0) & truncated.gather(0, end)
        return ids[(end - time + 1 >= length) | terminated.gather(0, end) | whole]

    def rewind(self, ids: Tensor, steps: int) -> Tensor:
        """The ids up to `steps` steps earlier in the same episodes."""
        row, copy = ids // self.copies, ids % self.copies
        room = torch.minimum(self.table.read("age", row, copy), row - self._first_row)
        return ids - room.clamp(0, steps) * self.copies

    def segments(self, starts: Tensor, length: int) -> Segments:
        first, copy = (starts // self.copies)[..., None], (starts % self.copies)[..., None]
        offset = self.table.numbers(0, length)
        row = (first + offset).clamp(max=self.table.stop - 1)
        ended = torch.logical_or(*self._endings(row, copy)).long()
        mask = (ended.cumsum(-1) == ended) & (first + offset == row)
        row = torch.minimum(row, first + mask.sum(-1, keepdim=True) - 1)  # pad with the last step
        action = self.actions.clip(self.table.read("action", row, copy))
        return Segments(self._segment_obs(row, copy), action, mask, starts)

    def _endings(self, row: Tensor, copy: Tensor) -> tuple[Tensor, Tensor]:
        truncated = self.table.read("truncated", row, copy)
        if len(self.cuts):
            truncated = truncated | torch.isin(row, self.cuts)
        return self.table.read("terminated", row, copy), truncated

    # How observations are stored, which `FrameReplay` changes.

    @property
    def _first_row(self) -> int:
        return self.table.start

    def _obs_columns(self, steps: Steps) -> Columns:
        return {"obs": steps.obs, "next_obs": steps.next_obs}

    def _read_obs(self, row: Tensor, copy: Tensor) -> tuple[Tensor, Tensor]:
        return self.table.read("obs", row, copy), self.table.read("next_obs", row, copy)

    def _segment_obs(self, row: Tensor, copy: Tensor) -> Tensor:
        return self.table.read("obs", row, copy)
