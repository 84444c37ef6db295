"""The steps taken so far."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.records import Segments, Transitions
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.core.state import Stateful
from rlhf_lab.core.table import Columns, Table


class ReplayBuffer(Stateful):
    """The latest `capacity` steps: a row for each moment, a column for each environment."""

    saved: ClassVar[tuple[str, ...]] = ("table", "age", "cuts", "repeats")

    def __init__(self, spec: Spec, num_envs: int, capacity: int, device: torch.device) -> None:
        self.num_envs = num_envs
        self.device = device
        self.table = Table(device, math.ceil(capacity / num_envs))
        self.actions = ActionSpace(spec).to(device)
        self.age = torch.zeros(num_envs, dtype=torch.long, device=device)
        self.cuts = torch.zeros(0, dtype=torch.long, device=device)
        self.repeats = self.cuts.clone()  # the ids of steps in which an environment only reset

    def __len__(self) -> int:
        return (self.table.stop - self._first_row) * self.num_envs

    def add(self, steps: Transitions) -> None:
        time = self.table.numbers(0, len(steps) + 1)[:, None]
        began = torch.where(steps.terminated | steps.truncated, time[1:], -self.age)
        ages = time - torch.cat([-self.age[None], began]).cummax(0).values
        self.age = ages[-1].clone()
        columns = {
            name: getattr(steps, name) for name in ("action", "logp", "terminated", "truncated")
        }
        self.table.append({**columns, "age": ages[:-1], **self._obs_columns(steps)})
        if steps.repeated is not None:
            repeats = torch.cat([self.repeats, steps.id[steps.repeated]])
            self.repeats = repeats[repeats >= self.id_range().start]

    def cut(self) -> None:
        """The running episodes were abandoned: count their last steps as truncated."""
        self.cuts = torch.cat([self.cuts, self.cuts.new_tensor([self.table.stop - 1])])
        self.age = torch.zeros_like(self.age)

    def ids(self, steps: int) -> Tensor:
        """The ids of about the latest `steps` steps, [time, env]."""
        start = max(self._first_row, self.table.stop - math.ceil(steps / self.num_envs))
        ids = self.table.numbers(start * self.num_envs, self.table.stop * self.num_envs)
        return ids.view(-1, self.num_envs)

    def latest(self, steps: int) -> Transitions:
        return self[self.ids(steps)]

    def sample(self, count: int, rng: Stream, history: int | None = None) -> Transitions:
        """Uniformly from the latest `history` steps, or from all."""
        return self[self.sample_ids(count, rng, history)]

    def sample_ids(self, count: int, rng: Stream, history: int | None = None) -> Tensor:
        held = self.id_range(history)
        if not len(self.repeats):
            return held.start + rng.integers(len(held), count)
        repeats = self.repeats[self.repeats >= held.start]
        places = held.start + rng.integers(len(held) - len(repeats), count)
        # Each repeat moves the places from its own on up by one.
        return places + torch.searchsorted(
            repeats - self.table.numbers(0, len(repeats)), places, right=True
        )

    def real(self, ids: Tensor) -> Tensor | slice:
        """The rows of these flat ids to learn from: all, but where an environment only reset."""
        return ~torch.isin(ids, self.repeats) if len(self.repeats) else slice(None)

    def id_range(self, history: int | None = None) -> range:
        """The ids of the latest `history` steps, or of all."""
        stop = self.table.stop * self.num_envs
        return range(stop - min(len(self), history or len(self)), stop)

    def windows(self, starts: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """The ids of `length` steps from each start, [..., length], and a mask of the real ones.

        A window that meets the end of its episode, or the latest step, repeats its last id.
        """
        first, env = (starts // self.num_envs)[..., None], (starts % self.num_envs)[..., None]
        offset = self.table.numbers(0, length)
        row = (first + offset).clamp(max=self.table.stop - 1)
        ended = torch.logical_or(*self._endings(row, env)).long()
        mask = (ended.cumsum(-1) == ended) & (first + offset == row)
        row = torch.minimum(row, first + mask.sum(-1, keepdim=True) - 1)
        return row * self.num_envs + env, mask

    def __getitem__(self, ids: Tensor) -> Transitions:
        row, env = ids // self.num_envs, ids % self.num_envs
        obs, next_obs = self._read_obs(row, env)
        action, logp = (self.table.read(name, row, env) for name in ("action", "logp"))
        return Transitions(obs, action, next_obs, logp, *self._endings(row, env), ids)

    def segment_starts(self, length: int, history: int) -> Tensor:
        """The ids, within the latest `history` steps, at which a segment may start.

        A segment has `length` steps, or is a whole short episode, or runs into a termination.
        That last kind is how an annotator gets to see what ends an episode.
        """
        return self.starts_and_endings(length, history)[0]

    def starts_and_endings(self, length: int, history: int) -> tuple[Tensor, Tensor]:
        """`segment_starts`, and whether the segment from each runs into a termination."""
        ids = self.ids(history)
        row, env = ids // self.num_envs, ids % self.num_envs
        terminated, truncated = self._endings(row, env)
        time, last = row - row[0], len(ids) - 1
        end = torch.where(terminated | truncated, time, last).flip(0).cummin(0).values.flip(0)
        whole = (self.table.read("age", row, env) == 0) & truncated.gather(0, end)
        steps, terminates = end - time + 1, terminated.gather(0, end)
        allowed = (steps >= length) | terminates | whole
        if len(self.repeats):
            allowed &= ~torch.isin(ids, self.repeats)
        return ids[allowed], (terminates & (steps <= length))[allowed]

    def rewind(self, ids: Tensor, steps: int) -> Tensor:
        """The ids up to `steps` steps earlier in the same episodes."""
        row, env = ids // self.num_envs, ids % self.num_envs
        room = torch.minimum(self.table.read("age", row, env), row - self._first_row)
        return ids - room.clamp(0, steps) * self.num_envs

    def segments(self, starts: Tensor, length: int, endings: bool = False) -> Segments:
        """With `endings`, they say whether they terminated."""
        ids, mask = self.windows(starts, length)
        row, env = ids // self.num_envs, ids[..., :1] % self.num_envs
        action = self.actions.clip(self.table.read("action", row, env))
        ended = self.table.read("terminated", row[..., -1], env[..., 0]) if endings else None
        return Segments(self._segment_obs(row, env), action, mask, starts, ended)

    def _endings(self, row: Tensor, env: Tensor) -> tuple[Tensor, Tensor]:
        truncated = self.table.read("truncated", row, env)
        if len(self.cuts):
            truncated = truncated | torch.isin(row, self.cuts)
        return self.table.read("terminated", row, env), truncated

    # How observations are stored, which `FrameReplayBuffer` changes.

    @property
    def _first_row(self) -> int:
        return self.table.start

    def _obs_columns(self, steps: Transitions) -> Columns:
        return {"obs": steps.obs, "next_obs": steps.next_obs}

    def _read_obs(self, row: Tensor, env: Tensor) -> tuple[Tensor, Tensor]:
        return self.table.read("obs", row, env), self.table.read("next_obs", row, env)

    def _segment_obs(self, row: Tensor, env: Tensor) -> Tensor:
        return self.table.read("obs", row, env)
