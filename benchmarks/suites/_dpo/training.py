"""The runs on real votes."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from crowdkit.aggregation import DawidSkene

from benchmarks.store import Measures
from benchmarks.suites._dpo.policy import prefers_b, trainer
from benchmarks.suites._dpo.sets import Pairs, encoder, winners
from rlhf_lab.denoisers.robust_losses import LabelSmoothing
from rlhf_lab.integrations.trl import probe
from rlhf_lab.votes.table import NO_SIDE

CHECKS, FOLDS, STEPS = 100, 5, 48
MOST_PAIRS = 1400  # of a draw for `rates`; only argument_votes has more
MOST_RATE = 0.45  # that a rival is told, since they need one below a half


def accuracies(name: str, seed: int) -> Measures:
    """Whether each method is right on each held-out pair. Five seeds hold out each once."""
    pairs, rng = Pairs(name), np.random.default_rng(seed)
    drawn = pairs.draw(rng)
    drawn = drawn[pairs.truth[drawn] != NO_SIDE]
    held = np.random.default_rng([seed // FOLDS, 0]).permutation(len(drawn)) % FOLDS == seed % FOLDS
    test, votes = drawn[held], rng.permutation(drawn[~held])
    said, truth, checked = pairs.vote[votes], pairs.truth[votes], np.arange(len(votes)) < CHECKS
    mended, rate = np.where(checked, truth, said), min((said != truth)[checked].mean(), MOST_RATE)
    ours = {"denoiser": "adaptive", "checked": dict(enumerate(winners(truth[checked])))}

    def right(labels: np.ndarray, settings: Any = (), columns: Any = (), **more: Any) -> str:
        data = pairs.dataset(votes[: len(labels)], labels, **dict(columns))
        made = trainer(pairs, data, {"seed": seed, "max_steps": STEPS, **dict(settings)}, **more)
        made.train()
        return "".join(map(str, 1 * (prefers_b(made, test) == pairs.truth[test])))

    return {
        "prompts": pairs.prompt[test].tolist(),
        "dpo": right(said),
        "dpo, checks": right(mended),
        "checks alone": right(truth[checked]),
        "smoothing": right(mended, columns={"checked": checked}, denoiser=LabelSmoothing(rate)),
        "robust": right(mended, {"loss_type": "robust", "label_smoothing": float(rate)}),
        "dawid-skene": right(np.where(checked, truth, _dawid_skene(pairs, votes, truth[checked]))),
        "probe": right(np.where(checked, truth, _probed(pairs, votes, mended))),
        "ours": right(said, denoiser="adaptive"),
        "ours, checks": right(said, **ours),
        "ours, checks, judge": right(said, **ours, **pairs.second_opinion(votes)),
        "truth": right(truth),
    }


def rates(name: str, seed: int) -> Measures:
    """What the trainer says after an epoch, and how often its targets were for the longer side."""
    pairs, rng = Pairs(name), np.random.default_rng(seed)
    votes = rng.permutation(pairs.draw(rng))[:MOST_PAIRS]
    said, truth, longer = pairs.vote[votes], pairs.truth[votes], pairs.longer[votes]

    def for_longer(for_b: np.ndarray, among: Any = True) -> float:
        return round(float(np.where(longer > 0, for_b, 1 - for_b)[(longer != 0) & among].mean()), 4)

    found: Measures = {"rate": round(float((said != truth)[truth != NO_SIDE].mean()), 4)}
    found |= {"longer, votes": for_longer(said), "longer, truth": for_longer(truth, truth >= 0)}
    for kind, checked in ("alone", None), ("checks", dict(enumerate(winners(truth[:CHECKS])))):
        settings = {"seed": seed, "num_train_epochs": 1}
        made = trainer(pairs, pairs.dataset(votes, said), settings, checked=checked)
        kept = _train_and_record(made)[: len(votes)]
        for_b = np.where(said, kept, 1 - kept)
        found[kind] = {
            "basis": made.denoiser.latest.basis,
            "rate": made.noise_rate and round(made.noise_rate, 4),
            "interval": np.round(made.noise_rate_interval, 4).tolist(),
            "longer": for_longer(for_b),
            "longer, rounded": for_longer((1 + np.sign(for_b - 0.5)) / 2),
        }
    return found


def _train_and_record(made: Any) -> np.ndarray:
    """For each row, the share of its target that went to `chosen`."""
    review, targets = made.reviewer.review, made.reviewer.votes.labels.target[:, 0, 0].clone()

    def recorded(ids: torch.Tensor, margins: torch.Tensor) -> Any:
        verdict = review(ids, margins)
        targets[ids] = verdict.target[:, 0, 0]
        return verdict

    made.reviewer.review = recorded
    made.train()
    return targets.numpy()


def _dawid_skene(pairs: Pairs, votes: np.ndarray, first_answers: np.ndarray) -> np.ndarray:
    cast = {"task": range(len(votes)), "worker": pairs.who[votes], "label": pairs.vote[votes]}
    labels = DawidSkene().fit_predict(pd.DataFrame(cast), pd.Series(first_answers))
    return labels.sort_index().to_numpy(int)


def _probed(pairs: Pairs, votes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The side that the trainers' probe predicts from all the other labels."""
    sides = ((pairs.tokens[b], pairs.tokens[a]) for a, b in pairs.sides[votes])
    embedder = probe.mean_embedding(encoder().model.get_input_embeddings().weight)
    fitted = probe.Probe(probe.differences(sides, [embedder]))
    return 1 * (fitted.held_out(torch.tensor(2.0 * labels - 1).float()).numpy() > 0)
