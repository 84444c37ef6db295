"""Demonstrations: our `.npz`, the imitation library's `.npz`, or a Minari data set."""

import logging
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import flatten

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.files import atomic_write
from rlhf_lab.core.imports import missing_extra, require
from rlhf_lab.core.records import Episode
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.public import fetch, is_public

log = logging.getLogger(__name__)

FORMAT = 1
DAMAGE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)
NO_PICKLES = "which is never loaded, as that could run code. Save plain arrays with numpy.savez."


@dataclass(frozen=True)
class Demonstrations:
    obs: np.ndarray  # [N, d] float32
    actions: np.ndarray  # [N, k] float32, or [N] int64


def write_demonstrations(path: Path, episodes: list[Episode]) -> None:
    ends = np.cumsum([len(episode.actions) for episode in episodes]) - 1
    terminated, truncated = np.zeros((2, ends[-1] + 1), bool)
    terminated[ends] = [episode.terminated for episode in episodes]
    truncated[ends] = ~terminated[ends]
    with atomic_write(path) as file:
        np.savez_compressed(
            file,
            format=FORMAT,
            obs=np.concatenate([episode.obs for episode in episodes]),
            actions=np.concatenate([episode.actions for episode in episodes]),
            terminated=terminated,
            truncated=truncated,
        )


def read_demonstrations(source: str, spec: Spec) -> Demonstrations:
    """`source` is a file, a public file's name, or a Minari data set's folder or id."""
    path = Path(source).expanduser()
    if is_public(source) and not path.exists():
        path = fetch(source)
    try:
        obs, actions = _read_npz(path) if path.is_file() else _read_minari(path, source)
        return _checked(obs, actions, spec)
    except LabError as error:
        raise LabError(f"Demonstrations {source}: {error}") from error


def _read_npz(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open("rb") as file:
        start = file.read(2)
    if not start:
        raise LabError("the file is empty.")
    if start.startswith(b"\x80") or path.suffix in (".pkl", ".pickle"):
        raise LabError(f"the file is a pickle, {NO_PICKLES}")
    if start != b"PK":
        raise LabError("the file is not an .npz archive. Make one with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return _read_archive(archive)
    except DAMAGE as error:
        raise LabError(f"the file is damaged ({first_line(error)}).") from error


def _read_archive(archive: Any) -> tuple[np.ndarray, np.ndarray]:
    def array(name: str) -> np.ndarray:
        if name not in archive.files:
            if any(member.endswith(".pkl") for member in archive.files):
                raise LabError(f"the file holds a pickle, {NO_PICKLES}")
            found = ", ".join(archive.files) or "nothing"
            raise LabError(f"it needs the arrays obs and actions, but holds {found}.")
        try:
            return _numbers(np.asarray(archive[name]), name)
        except ValueError as error:
            if "pickle" in str(error):
                raise LabError(f"{name} is a pickled object array, {NO_PICKLES}") from error
            raise

    if "format" in archive.files and (array("format") > FORMAT).any():
        raise LabError("the file has a newer format than this version reads. Upgrade rlhf-lab.")
    if "indices" not in archive.files or "acts" not in archive.files:
        return array("obs"), array("actions")
    # The imitation library ends each episode with an observation that has no action.
    obs, actions, splits = np.atleast_1d(array("obs"), array("acts"), array("indices").ravel())
    ends = np.append(splits, len(actions)).astype(int)
    if len(obs) != len(actions) + len(ends) or (np.diff(ends, prepend=0) < 0).any():
        raise LabError("its obs, acts and indices do not line up as the imitation library's do.")
    return np.delete(obs, ends + np.arange(len(ends)), axis=0), actions


def _read_minari(path: Path, source: str) -> tuple[np.ndarray, np.ndarray]:
    folders = [folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()]
    if not folders and path.is_dir():
        raise LabError("the folder is not a Minari data set: it has no data/metadata.json.")
    if not folders and not re.fullmatch(r"[\w/-]+-v\d+", source):
        raise LabError("there is no such file.")
    minari = require("minari", "minari")
    obs, actions = [], []
    try:
        dataset = minari.MinariDataset(folders[0]) if folders else minari.load_dataset(source)
        for episode in dataset.iterate_episodes():
            space = dataset.observation_space
            steps = (_at(episode.observations, step) for step in range(len(episode.actions)))
            obs += [flatten(space, one) for one in steps]
            actions += list(episode.actions)
    except ImportError as error:
        raise missing_extra(f"What this Minari data set needs ({error.name})", "minari") from error
    except Exception as error:
        raise LabError(f"Minari cannot read it: {first_line(error)}") from error
    return _numbers(np.array(obs), "obs"), _numbers(np.array(actions), "actions")


def _at(values: Any, step: int) -> Any:
    if isinstance(values, dict):
        return {name: _at(part, step) for name, part in values.items()}
    return tuple(_at(part, step) for part in values) if isinstance(values, tuple) else values[step]


def _numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise LabError(f"{name} must hold numbers, not {values.dtype}.")
    return values


def _checked(obs: np.ndarray, actions: np.ndarray, spec: Spec) -> Demonstrations:
    if not (obs.ndim and actions.ndim and obs.size and actions.size):
        raise LabError("they are empty.")
    if len(obs) != len(actions):
        raise LabError(f"there are {len(obs)} observations but {len(actions)} actions.")
    obs = _matrix(obs, "obs", spec.obs_shape[0])
    actions = _matrix(actions, "actions", 1 if spec.choices else spec.action_size)
    if not spec.choices:
        clipped = actions.clip(spec.low, spec.high).astype(np.float32)
        if (share := (clipped != actions).mean()) > 0.05:
            log.warning(
                f"{share:.0%} of the demonstrated actions are outside the environment's range and "
                "were clipped. Are they in its units?"
            )
        return Demonstrations(obs, clipped)
    invalid = (actions < 0) | (actions >= spec.choices) | (actions % 1 != 0)
    if invalid.any():
        row = invalid.argmax()
        raise LabError(
            f"actions must be whole numbers from 0 to {spec.choices - 1}, "
            f"but row {row} has {actions[row, 0]:g}."
        )
    return Demonstrations(obs, actions[:, 0].astype(np.int64))


def _matrix(values: np.ndarray, name: str, width: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        matrix = values.reshape(len(values), -1).astype(np.float32)
    if matrix.shape[1] != width:
        raise LabError(
            f"{name} has shape {values.shape}, so width {matrix.shape[1]}, "
            f"but this environment's width is {width}."
        )
    broken = ~np.isfinite(matrix).all(1)
    if broken.any():
        raise LabError(f"{name} has NaN or infinite values, first in row {broken.argmax()}.")
    return matrix
