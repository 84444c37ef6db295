"""The arrays of trajectory preferences: checking them, and encoding them as segments."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import ELSEWHERE, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data import limits
from rlhf_lab.data.control.logged import (
    action_space_of,
    encode_actions,
    encode_observations,
    space_of,
)
from rlhf_lab.data.control.spaces import spec_for
from rlhf_lab.data.files.arrays import numbers
from rlhf_lab.data.preferences.votes import Votes

NEEDED = "obs_a", "obs_b", "act_a", "act_b", "label"
READ = *NEEDED, "mask_a", "mask_b", "annotator", "checked", "terminated_a", "terminated_b"

Named = dict[str, np.ndarray]  # as in a file, where a dict's arrays are obs_a.KEY and obs_b.KEY
Spaces = tuple[Space | None, Space | None]  # of observations and actions, where they were given


def named_arrays(name: str, values: Any) -> Named:
    """A copy of an array, or of each in a dict, by the name that it would have in a file."""
    if isinstance(values, Mapping):
        parts = (named_arrays(f"{name}.{key}", part) for key, part in values.items())
        return {key: array for part in parts for key, array in part.items()}
    try:
        values = values.detach().cpu().numpy() if torch.is_tensor(values) else values
        return {name: np.array(values, str if name == "annotator" else None)}
    except ValueError as error:
        raise LabError(
            f"The rows of {name} differ in shape. Pad shorter segments, and mark the padding "
            "in mask_a and mask_b."
        ) from error


def holds_arrays(path: Path) -> bool:
    """Or a pickle, which `read_arrays` refuses."""
    if not path.is_file() or path.suffix.lower() in (".xlsx", ".xlsm", ".ods"):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".npz" or file.read(4).startswith((b"PK\3\4", b"\x80"))


def votes_of(arrays: Named) -> Votes:
    limits.VOTES.check(max(arrays[n].size for n in ("label", "annotator") if n in arrays), "it")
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
    limits.ANNOTATORS.check(len(set(names)), "it")
    checked = numbers(arrays.get("checked", np.zeros(len(label))), "checked").ravel()
    if len(checked) != len(label) or not np.isin(checked, (0, 1)).all():
        raise LabError(f"checked must be true or false for each of the {len(label)} labels.")
    return Votes.of(range(len(label)), label.tolist(), [n.strip() for n in names], checked.tolist())


def segments_of(arrays: Named, spec: Spec | None, spaces: Spaces) -> tuple[Segments, Spec]:
    """Masked steps may hold anything, and become zeros, or the actions nearest to those."""
    a, b = (_side(arrays, side) for side in "ab")
    if a.keys() != b.keys():
        raise LabError(f"only one of obs_a and obs_b has {min(a.keys() ^ b.keys())[4:]!r}.")
    mask = _paired("mask", a.pop("mask"), b["mask"])
    whole = mask.all()  # then no step need be copied out, and back again
    real = {}
    for name in a:
        both = _paired(name, a[name], b[name])
        real[name] = both.reshape(mask.size, *both.shape[3:]) if whole else both[mask]
        del both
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
    del real, obs
    if whole:
        padded = [np.ascontiguousarray(x).reshape(*mask.shape, *x.shape[1:]) for x in steps]
    else:
        padded = [np.zeros((*mask.shape, *x.shape[1:]), x.dtype) for x in steps]
        if not spec.choices:
            padded[1][:] = np.clip(0, spec.low, spec.high)
        padded[0][mask], padded[1][mask] = steps
    ids = np.full(mask.shape[:2], ELSEWHERE)
    ended = np.stack([_terminated(arrays, side) for side in "ab"], 1)
    columns = (*padded, mask, ids, ended) if ended.any() else (*padded, mask, ids)
    return Segments(*map(torch.from_numpy, columns)), spec


def _terminated(arrays: Named, side: str) -> np.ndarray:
    """As given, or else true of the segments that their mask cuts shorter than the longest."""
    count, name = len(arrays["label"]), f"terminated_{side}"
    if name in arrays:
        given = numbers(arrays[name], name)
        if given.shape[:1] != (count,) or given.ndim > 2 or not np.isin(given, (0, 1)).all():
            raise LabError(f"{name} must be true or false for each of the {count} segments.")
        return given.reshape(count, -1).sum(1) > 0  # it may be given for each step
    if f"mask_{side}" not in arrays:
        return np.zeros(count, bool)
    masks = (arrays[own] for own in ("mask_a", "mask_b") if own in arrays)
    longest = max(np.count_nonzero(mask, 1).max() for mask in masks)
    mask = arrays[f"mask_{side}"]
    return np.count_nonzero(mask, 1) < min(longest, mask.shape[1])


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
    return np.stack(_same_length(a, b), 1)


def _same_length(*segments: np.ndarray) -> list[np.ndarray]:
    """The shorter ones, padded with zeros."""
    steps = max(one.shape[1] for one in segments)
    rest = [(0, 0)] * (segments[0].ndim - 2)
    return [
        np.pad(one, [(0, 0), (0, missing), *rest]) if (missing := steps - one.shape[1]) else one
        for one in segments
    ]


def concatenated(first: Named, second: Named) -> Named:
    # Once they are padded to one length, masks no longer show which segments were cut short.
    unequal = (
        len({one[name].shape[1] for one in (first, second) for name in ("act_a", "act_b")}) > 1
    )
    endings = unequal or marks_endings(first) or marks_endings(second)
    first, second = _with_defaults(first, endings), _with_defaults(second, endings)
    if odd := first.keys() ^ second.keys():
        raise LabError(f"These preferences cannot be added: only one of them has {min(odd)}.")
    both = dict(first)
    for name in first.keys() - {"format"}:
        a, b = first[name], second[name]
        if a.shape[2:] != b.shape[2:]:
            raise LabError(f"These preferences cannot be added: {name} is {a.shape} and {b.shape}.")
        both[name] = np.concatenate(_same_length(a, b) if a.ndim > 1 else [a, b])
    return both


def marks_endings(arrays: Named) -> bool:
    return "terminated_a" in arrays or "terminated_b" in arrays


def _with_defaults(arrays: Named, endings: bool) -> Named:
    count = len(arrays["label"])
    masks = {f"mask_{side}": np.ones(arrays[f"act_{side}"].shape[:2], bool) for side in "ab"}
    each = {"label": np.nan, "annotator": "", "checked": False}
    flat = {name: np.ravel(arrays.get(name, [value] * count)) for name, value in each.items()}
    flat |= {f"terminated_{side}": _terminated(arrays, side) for side in "ab" if endings}
    return masks | arrays | flat | {"annotator": flat["annotator"].astype(str)}


def side_ids(pairs: Segments) -> np.ndarray:
    number: dict[bytes, int] = {}
    flat = [x.numpy().reshape(2 * len(pairs), -1) for x in (pairs.obs, pairs.action, pairs.mask)]
    contents = (b"".join(part.tobytes() for part in parts) for parts in zip(*flat, strict=True))
    digests = (hashlib.sha256(content).digest() for content in contents)
    return np.reshape([number.setdefault(digest, len(number)) for digest in digests], (-1, 2))
