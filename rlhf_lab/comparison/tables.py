"""A sweep's tables, and what its reader should be warned of."""

from collections import Counter
from typing import Any

import numpy as np

from rlhf_lab.comparison.drawing import MOST_LINES, MOST_PANELS, MOST_ROWS
from rlhf_lab.comparison.plots import Duels
from rlhf_lab.comparison.statistics import Estimate
from rlhf_lab.comparison.study import REPEATED, Study, is_crossed, seed_of
from rlhf_lab.comparison.swept import label, values_of
from rlhf_lab.comparison.unswept import Differences, confounders
from rlhf_lab.comparison.verdict import ENOUGH_SEEDS, listed
from rlhf_lab.sweeps.status import FAILED, FINISHED, STATUSES, Run

FORMAT = 1
MEASURES = ["noise_auroc", "noise_rate_true", "noise_rate_estimated", "reward_correlation"]
MEASURES += ["success_rate", "seconds"]
DIAGNOSIS = "failed_part", "confirm"
MOST_WARNED = 3
RESOURCES = "labels.budget", "steps"

Row = dict[str, Any]


def summary(study: Study) -> list[Row]:
    rows = []
    for (task, _, _), setting in study.settings.items():
        scores, counts = setting.measured("score"), setting.counts
        row: Row = setting.values | {"runs": len(setting.runs)} | {s: counts[s] for s in STATUSES}
        row["score_name"] = study.score_name(task, "score")
        row |= _columns("score_iqm", setting.estimate("score"), "score")
        for name in "mean", "median", "min", "max":
            row[f"score_{name}"] = _rounded(getattr(np, name)(scores)) if len(scores) else None
        for name in MEASURES:
            estimate = setting.estimate(name)
            row[name] = estimate and _rounded(estimate.value)
        success = _columns("success_rate", setting.estimate("success_rate"), "success_rate")
        deviation = _rounded(np.std(scores, ddof=1)) if len(scores) > 1 else None
        rows.append(row | {"format": FORMAT} | success | {"score_sd": deviation})
    return rows


def runs(study: Study) -> list[Row]:
    rows = []
    for run in study.runs:
        values = values_of(run) if run.config else {}
        row: Row = {"folder": run.name}
        row |= {key: values.get(key) for key in study.keys} | {"seed": seed_of(run)}
        row |= {"status": run.status, "reason": run.reason}
        row |= {key: run.result.get(key) for key in ("score", *MEASURES)}
        rows.append(row | {"warnings": _warned(run)} | {k: run.result.get(k) for k in DIAGNOSIS})
    return rows


def comparisons(duels: Duels) -> list[Row]:
    return [
        {"method": first.name, "against": second.name, "noise": noise.name if noise else "all"}
        | _columns("probability", chance, "probability")
        for (first, second), duel in duels.items()
        for noise, chance in duel.items()
        if noise is None or len(duel) > 2
    ]


def warnings(study: Study) -> list[str]:
    counts, notes = Counter(run.status for run in study.runs), []
    named = {s: _named([run for run in study.runs if run.status == s]) for s in counts}
    if absent := [f"{counts[s]:,} {s} ({named[s]})" for s in STATUSES[1:] if counts[s]]:
        notes.append(f"Of {len(study.runs):,} runs, some have no score: {', '.join(absent)}.")
        if counts[FAILED] and counts[FINISHED]:
            notes[-1] += " Scores are of the finished ones, which flatters a setting that fails."
    if counts[REPEATED]:
        notes.append(f"What repeats another's setting and seed counts once: {named[REPEATED]}.")
    warned = [run for run in study.runs if run.status == FINISHED and _warned(run)]
    notes += [f"Run {described(study, run)}: {_warned(run)}" for run in warned[:MOST_WARNED]]
    if rest := warned[MOST_WARNED:]:
        notes.append(f"There are also warnings from {_named(rest)}. runs.csv has them all.")
    if not study.scored:
        return [*notes, f"With no {study.metric_name}, there is nothing to plot yet."]
    seeds = [
        len(setting.measured(study.metric)) for setting in study.settings.values() if setting.score
    ]
    if few := [count for count in seeds if count < ENOUGH_SEEDS]:
        notes.append(
            f"Too few seeds: {len(few):,} of {len(seeds):,} settings have under {ENOUGH_SEEDS} "
            f"(the least is {min(few)}). Their intervals are too narrow, or absent with one seed, "
            "and their order may be luck."
        )
    strata = {place[:2] for place in study.settings}
    if len(study.shared_strata) < len(strata):
        notes.append(
            f"Not every method has a score everywhere, so the overall scores pool only "
            f"{len(study.shared_strata)} of the {len(strata)} pairs of task and noise level."
        )
    if len(study.methods) > MOST_LINES:
        notes.append(
            f"Of {len(study.methods):,} methods, only the best {MOST_LINES} have lines and "
            f"comparisons, and the best {MOST_ROWS} rows in plots. The best is also the luckiest: "
            "check it on new seeds."
        )
    if len(study.tasks) * len(study.noises) > MOST_PANELS:
        notes.append(f"A plot has at most {MOST_PANELS} panels. The tables have everything.")
    return notes


def unfair(study: Study, found: Differences) -> list[str]:
    """Reasons besides the method for which one may lead."""
    notes, values = [], [setting.values for setting in study.settings.values()]
    for key in RESOURCES:
        if key in study.method_keys and is_crossed(values, key, study.method_keys):
            notes.append(
                f"{key} counts as part of the method. To compare at equal values: --x {key}"
            )
    if keys := confounders(study, found):
        shown = [f"{key} ({' or '.join(dict.fromkeys(found[key].values()))})" for key in keys]
        notes.append(
            f"The methods also differ in {listed(shown)}. That was not swept, and may explain a "
            "lead: give all methods one value to rule it out."
        )
    return notes


def described(study: Study, run: Run) -> str:
    """Such as `7 (rime, rate=0.3, seed 2)`."""
    setting = label(values_of(run), study.keys) if run.config else ""
    return f"{run.name} ({', '.join(filter(None, [setting, f'seed {seed_of(run)}']))})"


def _named(runs: list[Run]) -> str:
    return f"run{'s' * (len(runs) > 1)} {listed([run.name for run in runs])}"


def _warned(run: Run) -> str:
    found = run.result.get("warnings")
    return " ".join(map(str, found)) if isinstance(found, list) else ""


def _columns(name: str, estimate: Estimate | None, stem: str) -> Row:
    low, high = map(_rounded, estimate.interval) if estimate and estimate.interval else (None, None)
    return {name: estimate and _rounded(estimate.value), f"{stem}_low": low, f"{stem}_high": high}


def _rounded(value: float) -> float:
    return float(f"{value:.8g}")
