"""All that is known of each item apart from its own votes. It is slow to find, and so is cached."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from rich.console import Console
from rich.progress import Progress as ProgressBar

from rlhf_lab.auditing import models
from rlhf_lab.auditing.features import embed, text_features, trajectory_features
from rlhf_lab.core.cache import Cache
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.file_votes import FileVotes, digest, fingerprint
from rlhf_lab.data.files.arrays import pack_arrays
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.preferences.base import TextPreferences, TrajectoryPreferences
from rlhf_lab.engine.hardware import threads
from rlhf_lab.text import hub
from rlhf_lab.text.encoder import EncoderChoice, QuickEncoder
from rlhf_lab.votes.predictions import Predictions, blend_weights, strengths, tamed

VERSION = 3  # raise it when the features or the models change, so that nothing cached goes stale
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class AuditPredictions(Predictions):
    alike: np.ndarray | None = None  # for pairs, as in `Features`
    opinions: Arrays = field(default_factory=dict)  # outside margins, [pairs] each


def predict(
    votes: FileVotes, encoder: EncoderChoice, opinions: Arrays, seed: int, rng: Stream, keep: bool
) -> AuditPredictions:
    """Each model and opinion counts as far as it explains the votes.

    With `keep`, another audit of the same votes need not embed or fit anything.
    """
    arrays = _cached(votes, encoder, seed, rng) if keep else _fit(votes, encoder, rng)
    table, logits = votes.table.counted, arrays.pop("logits")
    if isinstance(votes.file, Classes):
        return AuditPredictions(logits[0])
    index, alike = votes.for_items(votes.file.sides), arrays.pop("alike")
    outside = {name: np.outer(tamed(margin), [0, 1]) for name, margin in opinions.items()}
    candidates = [*logits * ~alike[:, None], *outside.values()]
    blended = np.stack(candidates, -1) @ blend_weights(candidates, table.tally)
    amounts = {"length": arrays.pop("length")[index]}
    amounts |= {"formatting": arrays.pop("markup")[index]} if "markup" in arrays else {}
    covariates = {
        name: x[..., None] for name, x in (outside | {"record": strengths(table, index)}).items()
    }
    covariates |= {name: trait[index] for name, trait in arrays.items()}
    return AuditPredictions(blended, amounts, covariates, alike=alike, opinions=opinions)


def _cached(votes: FileVotes, encoder: EncoderChoice, seed: int, rng: Stream) -> Arrays:
    file = votes.file
    read = () if isinstance(file, TrajectoryPreferences) else (hub.version(encoder.name), encoder)
    labels = digest(file.votes.label, file.votes.annotator, file.votes.checked)
    [kept] = Cache("audit", (VERSION, models.FOLDS, read, rng.device.type)).get(
        [f"{fingerprint(file)} {labels} {seed}"], lambda _: [pack_arrays(_fit(votes, encoder, rng))]
    )
    return dict(np.load(io.BytesIO(kept)))


def _fit(votes: FileVotes, encoder: EncoderChoice, rng: Stream) -> Arrays:
    """Each model's `logits` and, for pairs, the `Features` that outlast the fit."""
    file, table = votes.file, votes.table.counted
    if isinstance(file, Classes):
        with _progress("Embedding texts", len(file.texts)) as advance:
            vectors = embed(file.texts, QuickEncoder(encoder, rng.device), advance).numpy()
        return {"logits": models.regression(vectors[file.text[votes.rows]], table, rng)[None]}
    index = votes.for_items(file.sides)
    if isinstance(file, TextPreferences):
        with _progress("Embedding texts", len(file.texts)) as advance:
            features = text_features(file, index, QuickEncoder(encoder, rng.device), advance)
    else:
        assert isinstance(file, TrajectoryPreferences)
        features = trajectory_features(file, index)
    with threads(1), _progress("Fitting the reward model", models.ROUNDS) as advance:
        logits = [models.network(features, table, rng, advance)]
    if (totals := features.totals) is not None:
        logits.append(models.regression(totals[index[:, 1]] - totals[index[:, 0]], table, rng))
    return {"logits": np.stack(logits), "alike": features.alike, **features.traits}


@contextmanager
def _progress(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    hidden = not sys.stderr.isatty()
    with ProgressBar(console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda count: bar.advance(task, count)
