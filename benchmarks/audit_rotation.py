"""Chooses the audit's settings on seven sets, and scores them on the eighth, in turn.

`python benchmarks/audit_rotation.py`. Each setting is chosen alone, by the mean AUROC.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
from audit import scores
from audit_sets import SETS, RealSet

from rlhf_lab.auditing import judgement, models
from rlhf_lab.auditing.checks import Checks
from rlhf_lab.denoisers import checked
from rlhf_lab.denoisers.label_model import LabelModel

Settings = dict[str, float]  # a factor for each

NAMES = "SPREADS", "OTHER_SPREAD", "PRIOR_WEIGHTS", "TRUST", "SOFTEST", "MODEL_SAY"
FACTORS = 1, 0.5, 2  # of the value in use, which wins a draw
DRAWS = range(1000, 1010)


@contextmanager
def changed(settings: Settings) -> Iterator[None]:
    with ExitStack() as stack:
        for name, factor in settings.items():
            old = getattr(module := judgement if name == "MODEL_SAY" else checked, name)
            new = {k: factor * x for k, x in old.items()} if name == "SPREADS" else factor * old
            stack.enter_context(patch.object(module, name, new))
        yield


def auroc(data: RealSet, votes: LabelModel, draws: list[Checks], settings: Settings) -> np.ndarray:
    """With 100 checks, and with none."""
    with changed(settings):
        model = judgement.checked_model(data.ballots, data.predicted, votes)
        each = [scores(data, judgement.fitted(model, c).posterior().numpy(), c)[1] for c in draws]
        blind = judgement._posterior(votes, data.predicted.logits, data.ballots)
    return np.array([np.mean(each), scores(data, blind, Checks.none())[1]])


def main() -> None:
    sets, usual, gains = {}, {}, {}
    for name, load in SETS.items():
        data = load()
        votes = models.label_model(data.predicted.logits, data.ballots)
        sets[name] = own = data, votes, [data.proposed(draw) for draw in DRAWS]
        usual[name] = auroc(*own, {})
        # A setting acts either with checks or without, so the sum is its one effect.
        gains[name] = [
            [(auroc(*own, {setting: x}) - usual[name]).sum() if x != 1 else 0 for x in FACTORS]
            for setting in NAMES
        ]
    for name, own in sets.items():
        best = np.mean([gains[other] for other in sets if other != name], 0).argmax(1)
        chosen = {setting: FACTORS[at] for setting, at in zip(NAMES, best, strict=True) if at}
        print(f"{name}: {usual[name].round(3)} as it is; {auroc(*own, chosen).round(3)} {chosen}")


if __name__ == "__main__":
    main()
