"""Preferences between segments of trajectories, from arrays or an `.npz` file."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from gymnasium import Space

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import ELSEWHERE, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.control.logged import (
    action_space_of,
    encode_actions,
    encode_observations,
    space_of,
)
from rlhf_lab.data.control.spaces import spec_for
from rlhf_lab.data.files.arrays import numbers, open_arrays, pack_arrays
from rlhf_lab.data.files.tables import Reading
from rlhf_lab.data.preferences.base import Export, Preferences
from rlhf_lab.data.preferences.label_export import FORMAT
from rlhf_lab.data.preferences.votes import Votes

log = logging.getLogger(__name__)

NEEDED = "obs_a, obs_b, act_a, act_b and label"
OPTIONAL = "mask_a", "mask_b", "annotator", "checked", "format"

Named = dict[str, np.ndarray]  # as in a file, where a dict's arrays are obs_a.KEY and obs_b.KEY
Spaces = tuple[Space | None, Space | None]  # of observations and actions, where they were given


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryPreferences(Preferences):
    pairs: Segments  # [rows, 2, step, ...]
    arrays: Callable[[], Named]  # those that are read, as they were given
    everything: Callable[[], Named]  # with a file's other arrays
    spaces: Spaces

    def segments(self, rows: np.ndarray, spec: Spec | None = None) -> Segments:
        same = spec is None or spec == self.spec
        pairs = self.pairs if same else _encoded(self.arrays(), spec, self.spaces)[0]
        return pairs[torch.from_numpy(rows)]

    def export(self, dropped: Collection[int] = (), reversed: Collection[int] = ()) -> Export:
        arrays = dict(self.everything())
        label = arrays["label"] = arrays["label"].copy()
        label[list(reversed)] = 1 - label[list(reversed)]
        for name, values in arrays.items():
            if values.shape[:1] == (len(self),):
                arrays[name] = np.delete(values, list(dropped), 0)
        return Export(".npz", pack_arrays(arrays))

    def _followed_by(self, other: Self) -> Any:
        ours, theirs = (_with_defaults(one.arrays()) for one in (self, other))
        if ours.keys() != theirs.keys():
            odd = min(ours.keys() ^ theirs.keys())
            raise LabError(f"These preferences cannot be added: only one of them has {odd}.")
        joined = {
            name: _stacked(name, ours[name], theirs[name]) for name in ours.keys() - {"format"}
        }
        joined |= {"format": ours["format"]} if "format" in ours else {}
        obs, action = (
            b if a is None else a for a, b in zip(self.spaces, other.spaces, strict=True)
        )
        return _in_memory(joined, (obs, action))


def from_arrays(
    given: dict[str, Any], observation_space: Space | None, action_space: Space | None
) -> TrajectoryPreferences:
    arrays: Named = {}

    def add(name: str, values: Any) -> None:
        if isinstance(values, Mapping):
            for key, part in values.items():
                add(f"{name}.{key}", part)
            return
        try:
            values = values.detach().cpu().numpy() if torch.is_tensor(values) else values
            arrays[name] = np.array(values, str if name == "annotator" else None)
        except ValueError as error:
            raise LabError(
                f"The rows of {name} differ in shape. Pad shorter segments, and mark the padding "
                "in mask_a and mask_b."
            ) from error

    for name, values in given.items():
        add(name, values)
    return _in_memory(arrays, (observation_space, action_space))


def holds_arrays(path: Path) -> bool:
    """Or a pickle, which `open_arrays` refuses."""
    if not path.is_file() or path.suffix.lower() in (".xlsx", ".xlsm", ".ods"):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".npz" or file.read(4).startswith((b"PK\3\4", b"\x80"))


def read_trajectory_preferences(path: Path, spec: Spec | None = None) -> TrajectoryPreferences:
    """Without a `spec` to hold the file to, it shows its own."""

    def arrays() -> Named:
        with open_arrays(path, NEEDED, FORMAT) as file:
            names = [name for name in OPTIONAL if name in file] + ["label", "act_a", "act_b"]
            names += [*file.parts("obs_a"), *file.parts("obs_b")]
            return {name: file.raw(name) for name in names}

    def everything() -> Named:
        with open_arrays(path, NEEDED, FORMAT) as file:
            return {name: file.raw(name) for name in file.names}

    try:
        if not path.is_file():
            raise LabError("there is no such file.")
        found = _preferences(str(path), arrays, everything, spec, (None, None))
        with open_arrays(path, NEEDED, FORMAT) as file:
            found.reading.ignored = sorted({*file.names} - {*found.reading.used, "format"})
    except LabError as error:
        raise LabError(f"{path}: {error}") from error
    log.info(found.reading)
    return found


def _in_memory(arrays: Named, spaces: Spaces) -> TrajectoryPreferences:
    return _preferences("The data", arrays.copy, arrays.copy, None, spaces)


def _preferences(
    name: str,
    read: Callable[[], Named],
    everything: Callable[[], Named],
    spec: Spec | None,
    spaces: Spaces,
) -> TrajectoryPreferences:
    arrays = read()
    votes = _votes(arrays)
    pairs, spec = _encoded(arrays, spec, spaces)
    used = sorted(arrays.keys() - {"format"})
    reading = Reading(name, len(pairs), used=used, notes=Counter(votes.counts()))
    return TrajectoryPreferences(
        votes, _numbered(pairs), True, spec, reading, pairs, read, everything, spaces
    )


def _votes(arrays: Named) -> Votes:
    label = numbers(arrays["label"], "label").astype(float)
    if label.shape[1:] not in ((), (1,)) or not (label.ndim and label.size):
        raise LabError(f"label must have one number for each pair, not shape {label.shape}.")
    label = label.ravel()
    if (unknown := (label < 0) | (label > 1)).any():
        raise LabError(
            f"row {unknown.argmax()} has the label {label[unknown][0]:g}. "
            "A label is 0 for a, 1 for b, 0.5 for a tie, or the chance that b is better."
        )
    given = arrays["annotator"].ravel().tolist() if "annotator" in arrays else [""] * len(label)
    names = [n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in given]
    if len(names) != len(label):
        raise LabError(f"there are {len(label)} labels but {len(names)} annotators.")
    checked = numbers(arrays.get("checked", np.zeros(len(label))), "checked").ravel()
    if len(checked) != len(label) or not np.isin(checked, (0, 1)).all():
        raise LabError(f"checked must be true or false for each of the {len(label)} labels.")
    return Votes.of(range(len(label)), label.tolist(), [n.strip() for n in names], checked.tolist())


def _encoded(arrays: Named, spec: Spec | None, spaces: Spaces) -> tuple[Segments, Spec]:
    """Masked steps may hold anything, and become zeros, or the actions nearest to those."""
    a, b = (_side(arrays, side) for side in "ab")
    if a.keys() != b.keys():
        raise LabError(f"only one of obs_a and obs_b has {min(a.keys() ^ b.keys())[4:]!r}.")
    both = {name: _paired(name, a[name], b[name]) for name in a}
    mask = both.pop("mask")
    real = {name: values[mask] for name, values in both.items()}
    action, rows = real.pop("act"), mask.nonzero()[0]
    obs = real.get("obs", {name.removeprefix("obs."): values for name, values in real.items()})
    if spec is None:
        seen, done = spaces
        seen = space_of(obs) if seen is None else seen
        done = action_space_of(action) if done is None else done
        spec = spec_for(seen, done, mask.shape[-1], mask.shape[-1])
    steps = (
        encode_observations(obs, spec, "obs_a or obs_b", rows),
        encode_actions(action, spec, "act_a or act_b", rows, encoded="format" in arrays),
    )
    padded = [np.zeros((*mask.shape, *values.shape[1:]), values.dtype) for values in steps]
    if not spec.choices:
        padded[1][:] = np.clip(0, spec.low, spec.high)
    padded[0][mask], padded[1][mask] = steps
    ids = np.full(mask.shape[:2], ELSEWHERE)
    return Segments(*map(torch.from_numpy, (*padded, mask, ids))), spec


def _side(arrays: Named, side: str) -> Named:
    """Its arrays, by their names without the side's letter."""
    count = len(arrays["label"])
    found = {
        name.replace(f"_{side}", "", 1): numbers(values, name)
        for name, values in arrays.items()
        if name.partition(".")[0] in (f"obs_{side}", f"act_{side}", f"mask_{side}")
    }
    observed = [values for name, values in found.items() if name.startswith("obs")]
    if not observed or "act" not in found:
        raise LabError(f"obs_{side} must be an array or a dict of them, and act_{side} an array.")
    steps = observed[0].shape[:2]
    for obs in observed:
        if obs.ndim < 2 or obs.shape[:2] != (count, *steps[1:]) or not obs.size:
            raise LabError(f"obs_{side} must be [{count} pairs, steps, features], not {obs.shape}.")
    action, mask = found["act"], found.get("mask", np.ones(steps)) != 0
    if action.shape[:2] != steps or mask.shape != steps or not action.size:
        raise LabError(
            f"obs_{side} has {count} pairs of {steps[1]} steps, so act_{side} and mask_{side} "
            f"must too, but their shapes are {action.shape} and {mask.shape}."
        )
    if not mask.any(1).all():
        raise LabError(f"mask_{side} hides every step of row {mask.any(1).argmin()}.")
    return found | {"mask": mask}


def _paired(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.shape[2:] != b.shape[2:]:
        kind, dot, key = name.partition(".")
        raise LabError(f"{kind}_a{dot}{key} has shape {a.shape}, but {kind}_b has {b.shape}.")
    steps = max(a.shape[1], b.shape[1])
    both = np.zeros((len(a), 2, steps, *a.shape[2:]), np.result_type(a, b))
    both[:, 0, : a.shape[1]], both[:, 1, : b.shape[1]] = a, b
    return both


def _with_defaults(arrays: Named) -> Named:
    count = len(arrays["label"])
    masks = {f"mask_{side}": np.ones(arrays[f"act_{side}"].shape[:2], bool) for side in "ab"}
    each = {"label": np.nan, "annotator": "", "checked": False}
    flat = {name: np.ravel(arrays.get(name, [value] * count)) for name, value in each.items()}
    return masks | arrays | flat | {"annotator": flat["annotator"].astype(str)}


def _stacked(name: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The rows of both, with the shorter segments padded."""
    if first.ndim == 1:
        return np.concatenate([first, second])
    if first.shape[2:] != second.shape[2:]:
        raise LabError(
            f"These preferences cannot be added: {name} is {first.shape} and {second.shape}."
        )
    steps = max(first.shape[1], second.shape[1])
    both = np.zeros(
        (len(first) + len(second), steps, *first.shape[2:]), np.result_type(first, second)
    )
    both[: len(first), : first.shape[1]], both[len(first) :, : second.shape[1]] = first, second
    return both


def _numbered(pairs: Segments) -> np.ndarray:
    number: dict[bytes, int] = {}
    flat = [x.numpy().reshape(2 * len(pairs), -1) for x in (pairs.obs, pairs.action, pairs.mask)]
    contents = (b"".join(part.tobytes() for part in parts) for parts in zip(*flat, strict=True))
    digests = (hashlib.sha256(content).digest() for content in contents)
    return np.reshape([number.setdefault(digest, len(number)) for digest in digests], (-1, 2))
