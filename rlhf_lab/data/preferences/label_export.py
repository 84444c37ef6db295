"""A run's labels as a file: `.npz` for trajectories, JSON Lines for text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlhf_lab.core.files import write_bytes
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.files.arrays import pack_arrays
from rlhf_lab.data.files.records import json_lines
from rlhf_lab.data.preferences.votes import WINNERS
from rlhf_lab.text.codec import SEPARATOR, TextCodec, transcript, unpack

FORMAT = 1


def write_preferences(
    path: Path, labels: Labels, names: Sequence[str | int], **more: np.ndarray
) -> None:
    """`label` is 0 where a is preferred, 1 where b is, and 0.5 for a tie."""
    labels = labels.to(torch.device("cpu"))
    items = labels.items
    arrays = {
        "format": np.array(FORMAT),
        "label": labels.target[:, 0, 1].numpy(),
        "annotator": np.array(names),
        "vetted": labels.vetted.numpy(),
    }
    for name, values in ("obs", items.observations()), ("act", items.action), ("mask", items.mask):
        arrays[f"{name}_a"], arrays[f"{name}_b"] = values[:, 0].numpy(), values[:, 1].numpy()
    if items.terminated is not None:
        arrays["terminated_a"], arrays["terminated_b"] = items.terminated.numpy().T
    write_bytes(path, pack_arrays(arrays | more))


def write_text_labels(path: Path, labels: Labels, names: Sequence[str | int], spec: Spec) -> None:
    """JSON Lines, with a class, a sentence's tags or a preference on each line."""
    labels = labels.to(torch.device("cpu"))
    write_records(path, (label_record(labels[at], name, spec) for at, name in enumerate(names)))


def label_record(label: Labels, name: str | int, spec: Spec) -> dict[str, Any]:
    label = label.to(torch.device("cpu"))
    who = {"annotator": name, "vetted": bool(label.vetted)}
    if spec.labelled:
        return _answer(label, spec) | who
    texts = pair_texts(label.items, TextCodec(spec)) if spec.text else {}
    chance = round(float(label.target[0, 1]), 6)  # that b is better
    return texts | {"winner": WINNERS.get(chance, chance)} | who


def write_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    write_bytes(path, json_lines(record | {"format": FORMAT} for record in records))


def pair_texts(pair: Segments, codec: TextCodec) -> dict[str, str]:
    """A conversation is given whole, a line for each utterance, with an empty prompt."""
    if codec.spec.task == "dialogue":
        prompt, (a, b) = "", (_conversation(pair[side], codec) for side in range(2))
    else:
        prompt, (a, b) = unpack(pair.obs)[0], codec.texts(pair.action)
    return {"prompt": prompt, "response_a": a, "response_b": b}


def _answer(label: Labels, spec: Spec) -> dict[str, Any]:
    (text,) = unpack(label.items.obs)
    names = [spec.label_names[at] for at in label.target.argmax(-1)[label.mask].tolist()]
    if spec.task == "tags":
        return {"words": text.split(SEPARATOR), "tags": names}
    return {"text": text, "label": names[0]}


def _conversation(segment: Segments, codec: TextCodec) -> str:
    prompts = [text.rpartition(SEPARATOR)[2] for text in unpack(segment.obs[segment.mask])]
    replies = codec.texts(segment.action[segment.mask])
    return transcript([line for pair in zip(prompts, replies, strict=True) for line in pair])
