"""`tuning.json`: the trials of `rlhf-lab tune`, and each method's winner."""

import json
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

from rlhf_lab.config.keys import key_of
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_text
from rlhf_lab.engine.folder import check_format

NAME, FORMAT = "tuning.json", 1
SEARCH, TEST = "search", "test"  # the folders of its two sweeps

Words = list[str]  # overrides


@dataclass
class Method:
    """One choice of the swept keys. With no trials, it is tested as it is."""

    overrides: Words
    trials: list[Words]
    scores: list[float | None] | None = None  # on the search's seeds; None where a run failed

    @property
    def winner(self) -> int | None:
        """The first of the best trials."""
        scored = {at: score for at, score in enumerate(self.scores or ()) if score is not None}
        return max(scored, key=scored.__getitem__, default=None)

    @property
    def tuned(self) -> Words:
        return [] if self.winner is None else self.trials[self.winner]


@dataclass
class Tuning:
    """`shared` has the values of every other key, several for a task or a noise that is swept."""

    metric: str
    search_seeds: list[int]
    shared: dict[str, Words]
    methods: list[Method]

    @property
    def keys(self) -> tuple[str, ...]:
        """Those that are searched."""
        words = (word for method in self.methods for trial in method.trials for word in trial)
        return tuple(dict.fromkeys(map(key_of, words)))

    @property
    def decided(self) -> bool:
        return any(method.scores for method in self.methods)

    def search_jobs(self) -> list[tuple[Method, int, Words]]:
        """Each with its method and the number of its trial."""
        return [
            (method, at, _merged(*setting, *method.overrides, *trial, f"seed={seed}"))
            for seed in self.search_seeds
            for setting in product(*self.shared.values())
            for method in self.methods
            for at, trial in enumerate(method.trials)
        ]

    def test_jobs(self, seeds: list[int], changes: dict[str, Words]) -> list[Words]:
        """Seed by seed, so that more can be added."""
        return [
            _merged(*setting, *method.overrides, *method.tuned, f"seed={seed}")
            for seed in seeds
            for setting in product(*(self.shared | changes).values())
            for method in self.methods
        ]

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT} | asdict(self)
        write_text(folder / NAME, json.dumps(content, indent=2) + "\n")


def read_tuning(folder: Path) -> Tuning | None:
    if not (path := folder / NAME).is_file():
        return None
    try:
        content = json.loads(path.read_bytes())
        check_format(content.pop("format"), FORMAT, path)
        return Tuning(**content | {"methods": [Method(**one) for one in content["methods"]]})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise LabError(f"{path} is damaged. Delete it, and repeat the tune command.") from error


def _merged(*words: str) -> Words:
    """A later word replaces an earlier one of its key."""
    return [*{key_of(word): word for word in words}.values()]
