"""The searches of `rlhf-lab tune`, whose runs count for nothing in a report on its test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlhf_lab.sweeps.status import Run
from rlhf_lab.sweeps.tuning import read_tuning
from rlhf_lab.tracking.console import number


@dataclass(frozen=True)
class Search:
    """One method's. Its `trials` are the settings with their scores, the winner first."""

    method: str
    seeds: str
    trials: list[tuple[str, float | None]]

    def __str__(self) -> str:
        settings, score = self.trials[0]
        best = f"the best of {len(self.trials)} trials on seeds {self.seeds}"
        return f"{self.method}: {settings} ({best}, with {number(score or 0)} there)"


def searches(runs: Sequence[Run], shown: Callable[[str], str] = str) -> list[Search]:
    """Those that have ended. `shown` is applied to each override."""
    folders: dict[Path, str] = {
        run.folder.parents[1]: "/".join(Path(run.name).parts[:-2]) for run in runs if run.tuned
    }
    found = []
    for folder, name in folders.items():
        if (tuning := read_tuning(folder)) is None:
            continue
        seeds = ", ".join(map(str, tuning.search_seeds))
        for method in (method for method in tuning.methods if method.scores):
            settings = (" ".join(map(shown, trial)) for trial in method.trials)
            trials = [*zip(settings, method.scores or (), strict=True)]
            trials.sort(key=lambda trial: (trial[1] is None, -(trial[1] or 0)))
            title = " ".join(filter(None, [name, *map(shown, method.overrides)]))
            found.append(Search(title or "Tuned", seeds, trials))
    return found


def warnings(runs: Sequence[Run], found: Sequence[Search]) -> list[str]:
    notes = []
    if all(run.trial for run in runs):
        notes.append(
            "These are a search's runs, of which the best is also the luckiest. Quote its test."
        )
    for search in found:
        if failed := sum(score is None for _, score in search.trials):
            notes.append(
                f"{search.method}: {failed} of {len(search.trials)} trials had a run that failed, "
                "and could not win."
            )
    return notes
