"""Helpers of release 0.1 that nothing of ours calls any more."""

import copy
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from email.utils import parsedate_to_datetime
from typing import Any

import numpy as np

from rlhf_lab.compat.names import ARGUMENTS
from rlhf_lab.compat.wiring import wired
from rlhf_lab.core import nodes
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.spec import Task
from rlhf_lab.data.files.arrays import pack_arrays

BYTES_A_TOKEN = 8
FIRST_WAIT, LONGEST_WAIT = 0.5, 300.0
PASSING = {408, 409, 429, 500, 502, 503, 504}
PACKAGE = "rlhf_lab"
LIGHT = {*sys.stdlib_module_names, "annotated_types"}


@dataclass(frozen=True)
class Outline:
    arguments: dict[str, Any] = field(default_factory=dict)
    needs: dict[str, str] = field(default_factory=dict)
    needs_with: dict[str, dict[str, str]] = field(default_factory=dict)
    task: Task = "control"
    lacks: set[str] = field(default_factory=set)
    preview: str | None = None


ATTRIBUTES = {own.name for own in fields(Outline)} - {"arguments"}


def outline(node: nodes.Config, path: str) -> Outline:
    return outline_of(nodes.target(node, path))


def outline_of(cls: type) -> Outline:
    own = {key: getattr(cls, key) for key in ATTRIBUTES if hasattr(cls, key)}
    return Outline(nodes.annotations(cls), **own)


def lost_tuning(hydra: Any) -> Iterator[str]:
    """None is lost now: an option inherits its base's."""
    return iter(())


def build(self: Any, node: nodes.Config, path: str, inherited: nodes.Config) -> Any:
    """`Builder.build`: a new part from this node, as if it stood at that path of the config."""
    builder = copy.copy(self)
    builder.config = copy.deepcopy(self.config)
    builder.built = {k: v for k, v in self.built.items() if not f"{k}.".startswith(f"{path}.")}
    outer, _, name = path.rpartition(".")
    wanted = nodes.parameters(nodes.target(node, path))
    given = {ARGUMENTS.get(key, key): value for key, value in inherited.items()}
    parent = nodes.select(builder.config, outer) if outer else builder.config
    parent[name] = {key: given[key] for key in given.keys() & wanted.keys()} | node
    builder.config = wired(builder.config)
    return builder.part(path)


def finite_floats(values: np.ndarray, name: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32)
    broken = ~np.isfinite(floats).reshape(len(floats), -1).all(1)
    if broken.any():
        raise LabError(f"{name} has NaN or infinite values, first in row {broken.argmax()}.")
    return floats


def retry_after(header: str) -> float:
    """In seconds. It may be given as those, or as a date."""
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0


def without(self: Any, rows: Any, count: int) -> bytes:
    """`Arrays.without`: the same file, less these rows of every array that has `count` rows."""
    every = {name: self.raw(name) for name in self.names}
    cut = {n: np.delete(x, list(rows), 0) for n, x in every.items() if x.shape[:1] == (count,)}
    return pack_arrays(every | cut)


def judge(self: Any, rows: list[int], action: np.ndarray) -> np.ndarray:
    """The reward with which a data set's texts were stepped."""
    if not self.spec.labelled:
        return np.full(len(rows), np.nan)
    right = self._numbers([self.splits.train[row] for row in rows]).numpy()
    return (action == right).mean(1, where=right >= 0)


def reward_sample(reward: Any, replay: Any, ledger: Any) -> tuple[np.ndarray, np.ndarray]:
    from rlhf_lab.engine.evaluation import sample_rewards

    return sample_rewards(reward, replay, ledger)[:2]


def loops_reward_sample(self: Any) -> tuple[np.ndarray, np.ndarray]:
    return self.sample_rewards()[:2]
