"""Which keys tell a sweep's settings apart."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from rlhf_lab.config.compose import CHOICES
from rlhf_lab.config.keys import GROUPS, TASK_KEYS, is_circumstance, is_noise, settings
from rlhf_lab.sweeps.status import Run

RATE = "noise_model.rate"

Values = dict[str, Hashable]


def values_of(run: Run) -> Values:
    """Its whole config, flat, with each group standing for the option that was chosen."""
    config = run.config or {}
    found = settings(config) | config["choices"]
    values = found | {key: found.get(key, text) for key, text in run.given.items()}
    return {
        key: _cell(v) for key, v in values.items() if key != "seed" and not is_circumstance(key)
    }


def swept_keys(runs: Sequence[Run], values: Sequence[Values]) -> list[str]:
    """Those that were swept by name, and then any more that it takes to pool only equal configs.

    A key that merely follows another, such as a setting tuned to the method, is left out.
    """
    by_sweep: dict[tuple[Path, str], set[str]] = defaultdict(set)
    for run in runs:
        for key, text in run.given.items():
            if key not in run.tuned:
                by_sweep[run.folder.parent, key].add(text)
    named = [key for (_, key), texts in by_sweep.items() if len(texts) > 1]
    candidates = dict.fromkeys([*named, *GROUPS, RATE])
    keys = [key for key in candidates if len({one.get(key) for one in values}) > 1]
    # No other key can stand in for a task, whose scores are on a scale of their own.
    keys += _further_keys(values, [key for key in keys if key in TASK_KEYS], TASK_KEYS)
    configured = dict.fromkeys(key for run in runs for key in settings(run.config or {}))
    given = [key for _, key in by_sweep if key in (*configured, *CHOICES)]
    keys += _further_keys(values, keys, [*given, *CHOICES, *configured])
    return sorted(keys, key=lambda key: (key not in TASK_KEYS, is_noise(key), key not in GROUPS))


def label(values: Values, keys: Sequence[str]) -> str:
    """Such as `rime, threshold_alpha=0.5`. A key keeps its whole name only where it needs to."""
    last = [key.rpartition(".")[2] for key in keys]
    parts = []
    for key, short in zip(keys, last, strict=True):
        if (value := values.get(key)) is not None:
            text = f"{value:.4g}" if isinstance(value, float) else str(value)
            bare = key in (*GROUPS, *TASK_KEYS, "experiment")
            parts.append(text if bare else f"{short if last.count(short) == 1 else key}={text}")
    return ", ".join(parts)


def _further_keys(values: Sequence[Values], keys: list[str], others: Sequence[str]) -> list[str]:
    """Those of the `others`, in turn, that tell apart runs which the keys so far do not."""
    settings: list[Hashable] = [tuple(one.get(key) for key in keys) for one in values]
    further = []
    for key in others:
        finer = list(zip(settings, (one.get(key) for one in values), strict=True))
        if len({*finer}) > len({*settings}):
            further.append(key)
            settings = [*finer]
    return further


def _cell(value: Any) -> Hashable:
    return value if type(value) in (str, int, float) else json.dumps(value, default=str)
