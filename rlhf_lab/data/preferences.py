"""A run's labels as a file: `.npz` for trajectories, JSON Lines for text."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlhf_lab.core.files import atomic_write
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.text.codec import SEPARATOR, TextCodec, transcript, unpack

FORMAT = 1


def write_preferences(path: Path, labels: Labels) -> None:
    """`label` is 0 where a is preferred, 1 where b is, and 0.5 for a tie."""
    labels = labels.to(torch.device("cpu"))
    items = labels.items
    arrays = {
        "format": np.array(FORMAT),
        "label": labels.target[:, 0, 1].numpy(),
        "annotator": labels.annotator.numpy(),
        "vetted": labels.vetted.numpy(),
    }
    for name, values in ("obs", items.observations()), ("act", items.action), ("mask", items.mask):
        arrays[f"{name}_a"], arrays[f"{name}_b"] = values[:, 0].numpy(), values[:, 1].numpy()
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def write_text_labels(path: Path, labels: Labels, spec: Spec) -> None:
    """JSON Lines, with a class, a sentence's tags or a preference on each line."""
    labels, codec = labels.to(torch.device("cpu")), TextCodec(spec)
    with atomic_write(path) as file:
        for at in range(len(labels)):
            label = labels[at]
            record = _answer(label, spec) if spec.labelled else _preference(label, codec)
            record |= {"annotator": int(label.annotator), "vetted": bool(label.vetted)}
            file.write(json.dumps(record | {"format": FORMAT}, ensure_ascii=False).encode() + b"\n")


def _answer(label: Labels, spec: Spec) -> dict[str, Any]:
    (text,) = unpack(label.items.obs)
    names = [spec.words[at] for at in label.target.argmax(-1)[label.mask].tolist()]
    if spec.task == "tags":
        return {"words": text.split(SEPARATOR), "tags": names}
    return {"text": text, "label": names[0]}


def _preference(label: Labels, codec: TextCodec) -> dict[str, Any]:
    """A conversation is given whole, a line for each utterance, with an empty prompt."""
    first, second = (label.items[side] for side in range(2))
    prompts = unpack(first.obs[0]) + unpack(second.obs[0])
    if codec.spec.task == "dialogue":
        prompts, responses = [""], [_conversation(side, codec) for side in (first, second)]
    else:
        responses = codec.texts(label.items.action)
    winner = {0.0: "a", 1.0: "b", 0.5: "tie"}[float(label.target[0, 1])]
    a, b = responses
    return {"prompt": prompts[0], "response_a": a, "response_b": b, "winner": winner}


def _conversation(segment: Segments, codec: TextCodec) -> str:
    heard = [text.rpartition(SEPARATOR)[2] for text in unpack(segment.obs[segment.mask])]
    said = codec.texts(segment.action[segment.mask])
    return transcript([line for pair in zip(heard, said, strict=True) for line in pair])
