"""Which votes are about the same thing. An item is a pair to rank, or a text to classify."""

import hashlib

import numpy as np

from rlhf_lab.core.records import Segments


def content_id(*parts: bytes) -> int:
    """Of one side of a pair, or of a text. Checks are stored by it, so it must never change."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return int.from_bytes(digest.digest()[:8]) >> 1


def segment_ids(segments: Segments) -> np.ndarray:
    """The `content_id` of each segment, less its padding."""
    axes = segments.mask.ndim - 1
    obs, action, mask = (
        x.flatten(0, axes - 1).cpu().numpy() for x in (segments.obs, segments.action, segments.mask)
    )
    ids = [
        content_id(seen[: len(seen) - padding].tobytes(), done[: len(done) - padding].tobytes())
        for seen, done, padding in zip(obs, action, mask[:, ::-1].argmax(1).tolist(), strict=True)
    ]
    return np.array(ids, np.int64).reshape(segments.mask.shape[:-1])


def number_items(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The item of each row of ids, whichever way round they stand, and each item's first row.

    Items are numbered as they first come.
    """
    columns = (np.unique(column, return_inverse=True)[1] for column in np.sort(ids, 1).T)
    first, item = distinct(*columns)
    return first.argsort().argsort()[item], np.sort(first)


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row of these columns first stands, and which of them each row is."""
    keys = np.ravel_multi_index(columns, [int(column.max()) + 1 for column in columns])
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
