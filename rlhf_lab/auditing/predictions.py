"""All that is known of each item apart from its own votes. It is slow to find, and so is cached."""

import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from rich.console import Console
from rich.progress import Progress as ProgressBar

from rlhf_lab.auditing import models
from rlhf_lab.auditing.classes import Classes, held_out_logits
from rlhf_lab.auditing.comparisons import Comparisons
from rlhf_lab.auditing.features import embed, text_features, trajectory_features
from rlhf_lab.auditing.poll import Grouped, Poll
from rlhf_lab.core.cache import Cache
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.preferences.base import Preferences, TextPreferences, TrajectoryPreferences
from rlhf_lab.engine.hardware import threads
from rlhf_lab.text import hub
from rlhf_lab.text.encoder import EncoderChoice, QuickEncoder

VERSION = 2  # raise it when the features or the models change, so that nothing cached goes stale
File = Preferences | Classes


@dataclass(frozen=True)
class Predictions:
    logits: np.ndarray  # [items, K], held out; zero where the model has nothing to say
    index: np.ndarray | None = None  # this and the next three are for pairs, as in `Features`
    lengths: np.ndarray | None = None
    alike: np.ndarray | None = None
    traits: dict[str, np.ndarray] = field(default_factory=dict)
    opinions: dict[str, np.ndarray] = field(default_factory=dict)  # outside margins, [pairs] each

    def covariates(self) -> dict[str, np.ndarray]:
        """[items, K, features] each."""
        outside = {name: np.stack([0 * x, x], 1)[..., None] for name, x in self.opinions.items()}
        return {name: trait[self.index] for name, trait in self.traits.items()} | outside

    def with_opinions(self, opinions: dict[str, np.ndarray], ballots: Poll) -> Self:
        """Each is added to the logits with the weight that explains the votes best."""
        from sklearn.linear_model import LogisticRegression

        opinions = {name: _tamed(margin) for name, margin in opinions.items()}
        own = np.diff(self.logits)[:, 0]
        margins = np.stack([own / (np.sqrt(np.mean(own**2)) or 1), *opinions.values()], 1)
        x, y = margins[ballots.item], ballots.choice
        weights = LogisticRegression(fit_intercept=False).fit([*x, *-x], [*y, *1 - y]).coef_[0]
        logits = np.stack([0 * own, margins @ weights.clip(min=0)], 1)
        learned = models.has_learned(logits, ballots)
        return replace(self, logits=logits if learned else self.logits, opinions=opinions)


def predict(
    file: File, grouped: Grouped, encoder: EncoderChoice, seed: int, rng: Stream, keep: bool
) -> Predictions:
    """With `keep`, another audit of the same votes need not embed or fit anything."""
    if not keep:
        return _predict(file, grouped, encoder, rng)

    def packed(keys: list[str]) -> list[bytes]:
        found = _predict(file, grouped, encoder, rng)
        arrays = {name: x for name, x in vars(found).items() if isinstance(x, np.ndarray)}
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays, **found.traits)
        return [buffer.getvalue()]

    read = () if isinstance(file, TrajectoryPreferences) else (hub.version(encoder.name), encoder)
    votes = _digest(file.votes.label, file.votes.annotator, file.votes.checked)
    cache = Cache("audit", (VERSION, models.FOLDS, read, rng.device.type))
    [kept] = cache.get([f"{fingerprint(file)} {votes} {seed}"], packed)
    arrays = dict(np.load(io.BytesIO(kept)))
    own = [arrays.pop(name, None) for name in ("logits", "index", "lengths", "alike")]
    return Predictions(*own, traits=arrays)  # type: ignore[misc]


def fingerprint(file: File) -> str:
    """Of what the rows show, in their order, whatever their labels."""
    if isinstance(file, Classes):
        return _digest(file.text, *(text.encode(errors="replace") for text in file.texts))
    if isinstance(file, TextPreferences):
        return _digest(file.sides, file.parts, *file.texts.stored)
    pairs = file.segments(np.arange(len(file)))
    return _digest(pairs.obs.numpy(), pairs.action.numpy(), pairs.mask.numpy())


def _predict(file: File, grouped: Grouped, encoder: EncoderChoice, rng: Stream) -> Predictions:
    if isinstance(file, Classes):
        with _progress("Embedding texts", len(file.texts)) as advance:
            vectors = embed(file.texts, QuickEncoder(encoder, rng.device), advance).numpy()
        order = rng.permutation(len(vectors)).cpu().numpy()
        logits = held_out_logits(vectors, grouped.ballots, order)
        return Predictions(logits * models.has_learned(logits, grouped.ballots))
    assert isinstance(grouped, Comparisons)
    if isinstance(file, TextPreferences):
        with _progress("Embedding texts", len(file.texts)) as advance:
            features = text_features(file, grouped, QuickEncoder(encoder, rng.device), advance)
    else:
        assert isinstance(file, TrajectoryPreferences)
        features = trajectory_features(file, grouped)
    with threads(1), _progress("Fitting the reward model", models.ROUNDS) as advance:
        margin = models.held_out_margins(features, grouped.ballots, rng, advance)
    logits = np.stack([0 * margin, margin], 1)
    return Predictions(logits, features.index, features.lengths, features.alike, features.traits)


def _tamed(margin: np.ndarray) -> np.ndarray:
    """In units of its typical size, and with wild values drawn in."""
    return np.arcsinh(margin / np.median(np.abs(margin[margin != 0]))) if margin.any() else margin


def _digest(*parts: np.ndarray | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.tobytes()
        digest.update(len(content).to_bytes(8) + content)
    return digest.hexdigest()[:32]


@contextmanager
def _progress(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    hidden = not sys.stderr.isatty()
    with ProgressBar(console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda count: bar.advance(task, count)
