"""Demonstrations and logged episodes: our `.npz`, the imitation library's, or a Minari data set."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.files import write_bytes
from rlhf_lab.core.imports import missing_extra, require
from rlhf_lab.core.outliers import HUGE
from rlhf_lab.core.records import Episode
from rlhf_lab.core.spec import Spec
from rlhf_lab.data import limits
from rlhf_lab.data.control.logged import (
    action_space_of,
    encode_actions,
    encode_observations,
    space_of,
)
from rlhf_lab.data.control.spaces import spec_for
from rlhf_lab.data.files.arrays import numbers, pack_arrays, read_arrays, require_arrays
from rlhf_lab.data.files.tables import Reading
from rlhf_lab.data.public import is_public, locate

log = logging.getLogger(__name__)

FORMAT = 1
ARRAYS = "obs", "actions", "terminated", "truncated", "rewards"
IMITATION_ARRAYS = "obs", "acts", "indices", "rews"


@dataclass(frozen=True)
class Demonstrations:
    """Episodes, one after another. Each array has a row for each step."""

    obs: Any  # [N, d] float32; until they are encoded, perhaps a dict or tuple of arrays
    actions: np.ndarray  # [N, k] float32, or [N] int64
    terminated: np.ndarray
    truncated: np.ndarray
    rewards: np.ndarray | None  # where the file has them
    next_obs: Any = None  # where the file has each episode's last observation
    spaces: tuple[Space, Space] | None = None  # of observations and actions, where it names them
    encoded: bool = False  # whether discrete actions are indices already, as a run records them


def write_demonstrations(path: Path, episodes: list[Episode]) -> None:
    ends = np.cumsum([len(episode.actions) for episode in episodes]) - 1
    terminated, truncated = _endings(ends, [episode.terminated for episode in episodes])
    arrays = {
        "format": FORMAT,
        "obs": np.concatenate([episode.obs for episode in episodes]),
        "actions": np.concatenate([episode.actions for episode in episodes]),
    }
    write_bytes(path, pack_arrays(arrays | {"terminated": terminated, "truncated": truncated}))


def read_demonstrations(source: str, spec: Spec | None) -> Demonstrations:
    """`source` is a file, a public file's name, or a Minari data set's folder or id."""
    path = locate(source) if is_public(source) else Path(source).expanduser()
    reading = Reading(source)
    try:
        if not path.is_file():
            found = _read_minari(path, source)
        else:
            given, reading.ignored = read_arrays(path, FORMAT, ARRAYS + IMITATION_ARRAYS)
            arrays = {name: np.atleast_1d(numbers(one, name)) for name, one in given.items()}
            reading.used = sorted(arrays.keys() - {"format"})
            imitation = arrays.keys() >= {"obs", "acts", "indices"}
            if not imitation:
                require_arrays([*arrays, *reading.ignored], "obs", "actions")
            found = _read_imitation(arrays) if imitation else _read_plain(arrays)
        with limits.memory_for("it"):
            found = _encoded(found, spec)
    except LabError as error:
        raise LabError(f"{source}: {error}") from error
    reading.rows = len(found.actions)
    reading.notes["episodes"] = int((found.terminated | found.truncated)[:-1].sum()) + 1
    log.info(reading)
    return found


def _endings(ends: np.ndarray, ended_early: Any) -> tuple[np.ndarray, np.ndarray]:
    terminated, truncated = np.zeros((2, ends[-1] + 1), bool)
    terminated[ends] = ended_early
    truncated[ends] = ~terminated[ends]
    return terminated, truncated


def _read_plain(arrays: dict[str, np.ndarray]) -> Demonstrations:
    parts = {name[4:]: one for name, one in arrays.items() if name.startswith("obs.")}
    obs, actions = arrays.get("obs", parts), arrays["actions"]
    terminated, truncated = (
        arrays[name].ravel() != 0 if name in arrays else np.zeros(len(actions), bool)
        for name in ("terminated", "truncated")
    )
    rewards = arrays["rewards"].ravel() if "rewards" in arrays else None
    return Demonstrations(obs, actions, terminated, truncated, rewards, encoded="format" in arrays)


def _read_imitation(arrays: dict[str, np.ndarray]) -> Demonstrations:
    """It ends each episode with an observation that has no action.

    Its `terminal` is true at a time limit too, so only the shorter episodes count as terminated.
    """
    obs, actions, splits = arrays["obs"], arrays["acts"], arrays["indices"].ravel()
    ends = np.append(splits, len(actions)).astype(int)
    lengths = np.diff(ends, prepend=0)
    if len(obs) != len(actions) + len(ends) or (lengths <= 0).any():
        raise LabError("its obs, acts and indices do not line up as the imitation library's do.")
    acted = np.delete(np.arange(len(obs)), ends + np.arange(len(ends)))
    endings = _endings(ends - 1, lengths < lengths.max())
    rewards = arrays["rews"].ravel() if "rews" in arrays else None
    return Demonstrations(obs[acted], actions, *endings, rewards, obs[acted + 1])


def _read_minari(path: Path, source: str) -> Demonstrations:
    folders = [folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()]
    if not folders and path.is_dir():
        raise LabError("the folder is not a Minari data set: it has no data/metadata.json.")
    if not folders and not re.fullmatch(r"[\w/-]+-v\d+", source):
        raise LabError("there is no such file.")
    minari = require("minari", "minari")
    seen, actions, rewards, ends, ended_early = [], [], [], [], []
    try:
        dataset = minari.MinariDataset(folders[0]) if folders else minari.load_dataset(source)
        spaces = dataset.observation_space, dataset.action_space
        for episode in dataset.iterate_episodes():
            seen.append(episode.observations)
            actions += list(episode.actions)
            rewards += list(episode.rewards)
            ends.append(len(actions) - 1)
            ended_early.append(episode.terminations[-1])
        endings = _endings(np.array(ends), ended_early)
    except ImportError as error:
        raise missing_extra(f"What this Minari data set needs ({error.name})", "minari") from error
    except Exception as error:
        raise LabError(f"Minari cannot read it: {first_line(error)}") from error
    obs, next_obs = _joined(seen, slice(-1)), _joined(seen, slice(1, None))
    taken = numbers(np.array(actions), "actions")
    return Demonstrations(obs, taken, *endings, np.array(rewards), next_obs, spaces)


def _joined(episodes: list[Any], steps: slice) -> Any:
    """These steps of each episode's observations, which may be in dicts or tuples."""
    first = episodes[0]
    if isinstance(first, dict):
        return {name: _joined([one[name] for one in episodes], steps) for name in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(parts), steps) for parts in zip(*episodes, strict=True))
    return numbers(np.concatenate([one[steps] for one in episodes]), "obs")


def _encoded(found: Demonstrations, spec: Spec | None) -> Demonstrations:
    """Encoded as the environment's own steps are. Without a `spec`, the log shows its spaces."""
    count = _count(found.obs)
    if not (count and found.actions.size):
        raise LabError("its arrays are empty.")
    for name in "actions", "terminated", "truncated", "rewards":
        if (values := getattr(found, name)) is not None and len(values) != count:
            raise LabError(f"there are {count} observations but {len(values)} {name}.")
    if found.rewards is not None and (broken := ~(np.abs(found.rewards) <= HUGE)).any():
        raise LabError(f"rewards has NaN, infinite or huge values, first in row {broken.argmax()}.")
    spaces = found.spaces
    if spec is None:
        flat = found.obs
        if isinstance(flat, np.ndarray):
            flat = np.empty((0, flat.size // count))
        spaces = spaces or (space_of(flat), action_space_of(found.actions, bounded=True))
        spec = spec_for(*spaces, count, count)
    if spec.pixels:
        raise LabError("logged episodes must have vector observations, not pictures.")
    rows = np.arange(count)
    obs, next_obs = encode_observations(found.obs, spec, "obs", rows), found.next_obs
    if next_obs is not None:
        next_obs = encode_observations(next_obs, spec, "obs", rows, quiet=True)
    actions = encode_actions(found.actions, spec, "actions", rows, found.encoded)
    return replace(found, obs=obs, actions=actions, next_obs=next_obs, spaces=spaces)


def _count(obs: Any) -> int:
    if isinstance(obs, np.ndarray):
        return len(obs) if obs.size else 0
    return _count(next(iter(obs.values() if isinstance(obs, dict) else obs)))
