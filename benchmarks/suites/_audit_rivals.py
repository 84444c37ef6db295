"""Other ways to find wrong labels. Each gives [items, choices]: its belief in each answer."""

import numpy as np
import pandas as pd
import torch
from cleanlab.rank import get_label_quality_scores
from crowdkit.aggregation import BradleyTerry, DawidSkene
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from benchmarks.suites._audit_sets import RealSet
from rlhf_lab.auditing.command import ENCODER, MAX_TOKENS
from rlhf_lab.auditing.features import embed
from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.text.encoder import EncoderChoice, QuickEncoder


def beliefs(real: RealSet) -> dict[str, np.ndarray]:
    tally = real.table.tally
    found = {"majority": (tally + 1e-9) / (tally + 1e-9).sum(1, keepdims=True)}
    found["Dawid-Skene"] = _dawid_skene(real)
    if isinstance(real.votes.file, TextPreferences):
        found["Bradley-Terry"] = _bradley_terry(real, real.votes.for_items(real.votes.file.sides))
    return found | {f"cleanlab, {name}": _cleanlab(x, tally) for name, x in _inputs(real).items()}


def _dawid_skene(real: RealSet) -> np.ndarray:
    votes = real.table
    cast = pd.DataFrame({"task": votes.item, "worker": votes.annotator, "label": votes.choice})
    chances = DawidSkene().fit_predict_proba(cast)
    return chances.reindex(range(votes.items), columns=range(votes.choices)).fillna(0.5).to_numpy()


def _bradley_terry(real: RealSet, sides: np.ndarray) -> np.ndarray:
    votes = real.table
    left, right = sides[votes.item].T
    won = np.where(votes.choice, right, left)
    duels = pd.DataFrame({"worker": votes.annotator, "left": left, "right": right, "label": won})
    strength = BradleyTerry(n_iter=100).fit_predict(duels).reindex(range(sides.max() + 1))
    both = strength.fillna(0).to_numpy()[sides] + 1e-300
    return both / both.sum(1, keepdims=True)


def _inputs(real: RealSet) -> dict[str, np.ndarray]:
    """The audit's embeddings, or summed steps. For a pair, the difference between its sides'."""
    file, rows = real.votes.file, real.votes.rows
    if isinstance(file, Classes | TextPreferences):
        encoder = QuickEncoder(EncoderChoice(ENCODER, max_tokens=MAX_TOKENS), torch.device("cpu"))
        texts = file.texts if isinstance(file, Classes) else [file.texts[r] for _, r in file.parts]
        vectors = embed(texts, encoder, lambda count: None).numpy()
        if isinstance(file, Classes):
            return {"embeddings": vectors[file.text[rows]]}
        return {"embeddings": np.diff(vectors[real.votes.for_items(file.sides)], axis=1)[:, 0]}
    pairs, turned = file.segments(rows), 1 - 2 * real.votes.mirrored[rows, None]
    steps = [pairs.obs, ActionSpace(file.spec).features(pairs.action)]
    obs, action = ((x * pairs.mask[..., None]).sum(2).diff(dim=1)[:, 0].numpy() for x in steps)
    both = {"observations": obs, "with actions": np.hstack([obs, action])}
    return {name: scale(turned * x, with_mean=False) for name, x in both.items()}


def _cleanlab(x: np.ndarray, tally: np.ndarray) -> np.ndarray:
    """Five-fold logistic regression, at the strength with the best held-out likelihood."""
    tried = np.zeros((4, *tally.shape))
    for train, test in KFold(5, shuffle=True, random_state=0).split(x):
        item, label = np.nonzero(tally[train])
        for chances, strength in zip(tried, (0.1, 1, 10, 100), strict=True):
            model = LogisticRegression(C=strength, max_iter=2000)
            model.fit(x[train][item], label, sample_weight=tally[train][item, label])
            chances[test] = model.predict_proba(x[test])
    best = max(tried, key=lambda chances: (tally * np.log(chances + 1e-12)).sum())
    labels = (np.full(len(x), choice) for choice in range(tally.shape[1]))
    return np.stack([get_label_quality_scores(label, best) for label in labels], 1)
