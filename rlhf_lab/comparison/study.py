"""A folder's runs, pooled over their seeds and laid out by task, noise and method."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np

from rlhf_lab.comparison.statistics import Estimate, Spread, improvement, iqm, mean_and_sd
from rlhf_lab.comparison.swept import RATE, Values, label, swept_keys, values_of
from rlhf_lab.config.keys import REFERENCES, TASK_KEYS, is_noise
from rlhf_lab.core.errors import LabError
from rlhf_lab.sweeps.status import FINISHED, Run, natural_order

REPEATED = "repeated"
METRICS = "score", "success_rate", "win_rate"


@dataclass(frozen=True)
class Level:
    """One task, one noise level or one method."""

    values: tuple[Hashable, ...]
    name: str
    place: float = math.inf  # in the order that the user gave


@dataclass
class Setting:
    """The runs that differ only in their seed."""

    values: Values  # of the swept keys
    runs: list[Run] = field(default_factory=list)
    metric: str = "score"  # the key of `result.json` that `score` and `worst` are of

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == FINISHED]

    @property
    def counts(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)

    def measured(self, key: str) -> np.ndarray:
        """That key of `result.json`, from the finished runs that have it."""
        values = (run.result.get(key) for run in self.finished)
        return np.array([value for value in values if is_number(value)], float)

    def estimate(self, key: str) -> Estimate | None:
        return iqm(values) if len(values := self.measured(key)) else None

    @cached_property
    def score(self) -> Estimate | None:
        return self.estimate(self.metric)

    @property
    def spread(self) -> Spread | None:
        return mean_and_sd(scores) if len(scores := self.measured(self.metric)) else None

    @property
    def worst(self) -> Estimate | None:
        return self.score and Estimate(self.measured(self.metric).min(), None)


class Study:
    """Runs, pooled over seeds. `settings` has those whose config is known, each seed once.

    Example:
        study = Study(find_runs(Path("multirun/noise"))[0])
        best, *_ = study.overall

    Args:
        runs: In any state.
        x: A swept key to plot against. If several methods were run at one of its values, it counts
            with the noise, so that methods are compared at equal values of it.
        metric: What methods are ranked by: score, success_rate or win_rate.
        y: A swept key for the heat map's rows.
        names: What to call a method or a task, or a part of a method's name between commas.
        order: Methods, or such parts, that are listed first.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        x: str | None = None,
        metric: str = "score",
        y: str | None = None,
        names: Mapping[str, str] | None = None,
        order: Sequence[str] = (),
    ) -> None:
        if metric not in METRICS:
            raise LabError(f"The metric must be {' or '.join(METRICS)}, not {metric}.")
        self.metric, self.metric_name = metric, metric.replace("_", " ")
        known = [run for run in runs if run.config is not None]
        values = [values_of(run) for run in known]
        self.keys = swept_keys(known, values)
        task_keys = [key for key in self.keys if key in TASK_KEYS] or ["env"]
        self.noise_keys = [key for key in self.keys if is_noise(key)]
        method_keys = [key for key in self.keys if key not in (*task_keys, *self.noise_keys)]
        self.x, self.y, self.names, self.order = x, y, dict(names or {}), [*order]
        for key in x, y:
            if key is not None and key not in (*self.noise_keys, *method_keys):
                swept = ", ".join([*method_keys, *self.noise_keys]) or "none"
                raise LabError(
                    f"{key} is not a swept key that can be plotted against. Those are: {swept}."
                )
        if x is not None and x == y:
            raise LabError(f"x and y are both {x}. A heat map needs two keys.")
        if x in method_keys and is_crossed(values, x, method_keys):
            method_keys.remove(x)
            self.noise_keys.append(x)
        self.method_keys = method_keys or ["reward_model"]
        tasks = _tasks(values, task_keys)
        methods = (level_of(own, self.method_keys) for own in values)
        self._given = {*methods, *tasks.values()}
        tasks = {task: self._displayed(named) for task, named in tasks.items()}

        by_seed: dict[tuple[Any, ...], Run] = {}
        self.settings: dict[tuple[Level, ...], Setting] = {}
        counted = {}
        for run, own in sorted(
            zip(known, values, strict=True), key=lambda x: x[0].status != FINISHED
        ):
            levels = (self.level(own, keys) for keys in (self.noise_keys, self.method_keys))
            place = tasks[level_of(own, task_keys)], *levels
            first = by_seed.setdefault((place, str(seed_of(run))), run)
            if first is run:
                shown = {key: own.get(key) for key in self.keys}
                self.settings.setdefault(place, Setting(shown, metric=metric)).runs.append(run)
            elif run.status == FINISHED:
                reason = (
                    f"It has the setting and seed of run {first.name}, and is not counted again."
                )
                counted[run.folder] = replace(run, status=REPEATED, reason=reason)
        self.runs = [counted.get(run.folder, run) for run in runs]
        self.settings = {
            p: self.settings[p] for p in sorted(self.settings, key=lambda p: [*map(rank, p)])
        }
        self.tasks, self.noises, self.methods = (
            sorted({place[axis] for place in self.settings}, key=rank) for axis in range(3)
        )

    def level(self, values: Values, keys: Sequence[str]) -> Level:
        return self._displayed(level_of(values, keys))

    def check_names(self) -> None:
        """Refuses a name or an order for something that is not there, and one name for two."""
        known = {part for level in self._given for part in (level.name, *level.name.split(", "))}
        if unknown := [name for name in (*self.names, *self.order) if name not in known]:
            some = "; ".join(sorted({level.name for level in self._given})[:20])
            raise LabError(f"No method or task is called {unknown[0]}. There are: {some}.")
        shown = {level.name: self._displayed(level).name for level in self._given}
        if twice := [name for name, count in Counter(shown.values()).items() if count > 1]:
            raise LabError(f"Two methods or tasks would be called {twice[0]}.")

    def _displayed(self, level: Level) -> Level:
        parts = level.name.split(", ")
        name = self.names.get(level.name) or ", ".join(self.names.get(p, p) for p in parts)
        places = (at for at, one in enumerate(self.order) if one in (level.name, *parts))
        return Level(level.values, name, next(places, math.inf))

    def is_numeric(self, key: str) -> bool:
        """Whether it is swept over numbers."""
        return sum(map(is_number, {s.values.get(key) for s in self.settings.values()})) > 1

    def scores(self, task: Level, noise: Level, method: Level) -> np.ndarray:
        setting = self.settings.get((task, noise, method))
        return setting.measured(self.metric) if setting else np.zeros(0)

    def score_name(self, task: Level, metric: str | None = None) -> str:
        if (metric or self.metric) != "score":
            return self.metric_name
        names = (run.result.get("score_name") for s in self._of(task) for run in s.finished)
        return str(next(filter(None, names), "score"))

    @property
    def normalised(self) -> bool:
        """Scores of several tasks are brought to one scale. Success rates already share one."""
        return len(self.tasks) > 1 and self.metric == "score"

    @cached_property
    def shared_strata(self) -> list[tuple[Level, Level]]:
        """Where every method that has any score has one: pooling more would favour the absent."""
        return [
            (task, noise)
            for task in self.tasks
            for noise in self.noises
            if self.scored and all(len(self.scores(task, noise, m)) for m in self.scored)
        ]

    @cached_property
    def scored(self) -> list[Level]:
        with_scores = {method for (_, _, method), s in self.settings.items() if s.score}
        return [method for method in self.methods if method in with_scores]

    def strata(self, method: Level) -> list[np.ndarray]:
        """Its runs' scores in each of the shared strata, normalised if there are several tasks."""
        return [
            (self.scores(task, noise, method) - self._scales[task][0]) / self._scales[task][1]
            for task, noise in self.shared_strata
        ]

    @cached_property
    def overall(self) -> dict[Level, Estimate]:
        """The best method first. With several tasks, each one's scores are normalised."""
        pooled = {m: iqm(*self.strata(m)) for m in self.scored if self.shared_strata}
        return dict(sorted(pooled.items(), key=lambda item: -item[1].value))

    @cached_property
    def references(self) -> set[Level]:
        """Methods that use no labels, where there are others for them to be a yardstick to."""
        found = {
            method
            for (_, _, method), setting in self.settings.items()
            if setting.values.get("reward_model") in REFERENCES
        }
        return found if {*self.scored} - found else set()

    @cached_property
    def contenders(self) -> list[Level]:
        """The other methods, the best first."""
        return [method for method in self.best(None) if method not in self.references]

    def best(self, count: int | None) -> list[Level]:
        return list(self.overall or self.scored)[:count]

    def listed(self, count: int | None) -> list[Level]:
        """The best so many: in the user's order, and otherwise the best first."""
        return sorted(self.best(count), key=lambda method: method.place)

    def spread(self, method: Level) -> Spread:
        return mean_and_sd(*self.strata(method))

    def duel(self, first: Level, second: Level) -> dict[Level | None, Estimate]:
        """The chance that the first wins, at each noise level and (None) over all."""
        found: dict[Level | None, list[Estimate]] = {}
        for at, (task, noise) in enumerate((t, n) for n in self.noises for t in self.tasks):
            a, b = self.scores(task, noise, first), self.scores(task, noise, second)
            if len(a) and len(b):
                chance = improvement(a, b, seed=at)
                for level in None, noise:
                    found.setdefault(level, []).append(chance)
        return {level: Estimate.mean(parts) for level, parts in found.items()}

    def _of(self, task: Level) -> Iterable[Setting]:
        return (setting for place, setting in self.settings.items() if place[0] == task)

    @cached_property
    def _scales(self) -> dict[Level, tuple[float, float]]:
        return {task: self._scale(task) for task in {task for task, _ in self.shared_strata}}

    def _scale(self, task: Level) -> tuple[float, float]:
        """From the untrained policy (or the worst setting, if lower) to the best setting."""
        if not self.normalised:
            return 0.0, 1.0
        ends = [setting.score.value for setting in self._of(task) if setting.score]
        untrained = np.concatenate(
            [setting.measured("initial_score") for setting in self._of(task)]
        )
        low = min([*ends, *([iqm(untrained).value] if len(untrained) else [])])
        return low, (max(ends) - low) or 1.0


def is_crossed(values: Sequence[Values], key: str, method_keys: Sequence[str]) -> bool:
    """Whether several methods were run at one value of this key."""
    others = [other for other in method_keys if other != key]
    methods = {(own.get(key), level_of(own, others)) for own in values}
    return len(methods) > len({value for value, _ in methods})


def seed_of(run: Run) -> Any:
    return run.result.get("seed", (run.config or {}).get("seed"))


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def level_of(values: Values, keys: Sequence[str]) -> Level:
    own = tuple(values.get(key) for key in keys)
    name = f"{own[0]:g}" if keys == [RATE] and is_number(own[0]) else label(values, keys)
    return Level(own, name or ("default" if keys else ""))


def noise_name(noise: Level, keys: Sequence[str]) -> str:
    return f"noise rate {noise.name}" if keys == [RATE] else noise.name


def rank(level: Level) -> list[tuple[Any, ...]]:
    own = [(0, v) if is_number(v) else (1, natural_order(v)) for v in level.values]
    return [(level.place,), *own]


def _tasks(values: Sequence[Values], keys: Sequence[str]) -> dict[Level, Level]:
    """Each task under its own name, such as walker-walk for dmc, unless two would share one."""
    names = {level_of(own, keys): _task_name(own) for own in values}
    distinct = len({*names.values()}) == len(names)
    return {task: replace(task, name=name) if distinct else task for task, name in names.items()}


def _task_name(values: Values) -> str:
    task, path = (str(values.get(key, "null")) for key in ("env.id", "env.path"))
    if task != "null":
        return task
    return f"{values['env']} ({PurePath(path).name})" if path != "null" else str(values["env"])
