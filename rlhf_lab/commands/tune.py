"""`rlhf-lab tune`: a search on some seeds, and then each method's winner on fresh ones."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rlhf_lab.comparison.command import report
from rlhf_lab.comparison.study import Study, is_number
from rlhf_lab.config.compose import compose_request, plain
from rlhf_lab.config.keys import is_circumstance, key_of
from rlhf_lab.config.validate import check
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_text
from rlhf_lab.core.terminal import say
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.sweeps.manifest import read_manifest
from rlhf_lab.sweeps.status import FAILED, FINISHED, Run, read_run
from rlhf_lab.sweeps.sweep import listed_jobs
from rlhf_lab.sweeps.trials import grid_of, is_setting, methods_of, name_of
from rlhf_lab.sweeps.tuning import NAME, SEARCH, TEST, Tuning, Words, read_tuning

OWN_FLAGS = {
    "seed": "Give the seeds as --search-seeds and --test-seeds.",
    "hydra.sweep.dir": "Give the folder as --out.",
    "hydra.sweep.subdir": "tune numbers its runs' folders itself.",
    "hydra/sweeper": "tune draws its own trials: give --search and --trials.",
    "resume": "To go on with a tuning, repeat its command.",
}


def tune(
    train: Callable[[Words], None],
    words: Words,
    out: Path,
    search: Words,
    trials: int | None,
    search_seeds: str,
    test_seeds: str,
    test: Words,
    metric: str,
) -> str:
    """`train` takes the words of `rlhf-lab train`, and so does `words`."""
    folder, (flags, for_hydra, overrides) = out.expanduser().resolve(), _split(words)
    for key in map(key_of, [*for_hydra, *overrides, *test]):
        if key in OWN_FLAGS:
            raise LabError(OWN_FLAGS[key])
    grid, changes = grid_of(overrides), grid_of(test)
    how = {key: grid.pop(key) for key in [*grid] if is_circumstance(key)}
    swept = {key: grid.pop(key) for key in [*grid] if len(grid[key]) > 1 and not is_setting(key)}
    asked = Tuning(metric, _seeds(search_seeds), grid, methods_of(swept, search, trials))
    fresh = _seeds(test_seeds)
    if seen := sorted({*asked.search_seeds} & {*fresh}):
        raise LabError(f"The test needs fresh seeds, but {seen[0]} is also a seed of the search.")
    for key, values in (how | changes).items():
        if key in (*swept, *asked.keys) or (len(values) > 1 and not is_setting(key)):
            raise LabError(f"{key} would make the test's methods differ from the search's.")
    circumstances = [word for (word,) in how.values()]
    _check_jobs(asked, changes, [*flags, *circumstances])

    def run(stage: str, jobs: list[Words]) -> None:
        whole = [[*circumstances, *job] for job in jobs]
        write_text(listed := folder / f".{stage}.json", json.dumps(whole))
        # A launcher reads the number of threads and the device from these.
        fixed = [*circumstances, *(own[0] for own in grid.values() if len(own) == 1)]
        train([*flags, *listed_jobs(listed, folder / stage), *for_hydra, *fixed])

    with RunFolder(folder).locked():
        tuning = _begun(asked, folder)
        if not tuning.decided:
            tuning.write(folder)
            _search(tuning, folder, run)
            tuning.write(folder)
        try:
            run(TEST, tuning.test_jobs(fresh, changes))
        except LabError:
            with suppress(LabError):
                say(report(folder, metric=metric).text)
            say("To finish the rest, repeat the command.")
            raise
        return report(folder, metric=metric).text


def _split(words: Words) -> tuple[Words, Words, Words]:
    """Into --config-dir, Hydra's own settings, and the overrides."""
    flags, for_hydra, overrides, rest = [], [], [], iter(plain(words))
    for word in rest:
        if word.partition("=")[0] in ("--config-dir", "-cd"):
            flags += [word] if "=" in word else [word, next(rest, "")]
        elif key_of(word).startswith(("hydra.", "hydra/")):
            for_hydra.append(word)
        elif not word.startswith("-"):
            overrides.append(word)
        elif word not in ("-m", "--multirun"):
            raise LabError(f"tune has no flag {word}. See rlhf-lab tune --help.")
    return flags, for_hydra, overrides


def _seeds(text: str) -> list[int]:
    values = [word.partition("=")[2] for word in grid_of([f"seed={text}"])["seed"]]
    if not all(map(str.isdecimal, values)):
        raise LabError(f"{text} is no list of seeds, such as 1,2,3 or 'range(1,11)'.")
    return [*dict.fromkeys(map(int, values))]


def _check_jobs(tuning: Tuning, changes: dict[str, Words], words: Words) -> None:
    """So that no method loses trials to a wrong value, and no test fails after a long search."""
    first = {key: values[:1] for key, values in tuning.shared.items()}
    searched = replace(tuning, shared=first, search_seeds=[0]).search_jobs()
    tested = tuning.test_jobs([0], changes)
    for job in [job for _, _, job in searched] + tested:
        try:
            check(compose_request([*words, *job]).config)
        except LabError as error:
            raise LabError(f"With {' '.join(job[:-1])}: {error}") from error


def _begun(asked: Tuning, folder: Path) -> Tuning:
    """The folder's own tuning, with its winners, once any trial has begun."""
    stored = read_tuning(folder)
    if stored is None or not (stored.decided or any(folder.glob(f"{SEARCH}/*/checkpoint"))):
        return asked
    if _unscored(stored) != asked:
        raise LabError(
            f"{folder} holds another search, which its {NAME} lists. Use another folder: "
            "only --test-seeds and where the runs are carried out can change."
        )
    return stored


def _unscored(tuning: Tuning) -> Tuning:
    return replace(tuning, methods=[replace(method, scores=None) for method in tuning.methods])


def _search(tuning: Tuning, folder: Path, run: Callable[[str, list[Words]], None]) -> None:
    """Runs the trials, and scores them. One with a failed run cannot win."""
    jobs, problem = tuning.search_jobs(), None
    try:
        run(SEARCH, [words for _, _, words in jobs])
    except LabError as error:
        problem = error
    runs = [read_run(job.folder, job) for job in read_manifest(folder / SEARCH)]
    if problem and any(one.status not in (FINISHED, FAILED) for one in runs):
        raise problem
    by_trial: dict[tuple[str, int], list[Run]] = {}
    for (method, at, _), one in zip(jobs, runs, strict=True):
        by_trial.setdefault((name_of(method), at), []).append(one)
    whole = [
        one
        for own in by_trial.values()
        if all(one.status == FINISHED and is_number(one.result.get(tuning.metric)) for one in own)
        for one in own
    ]
    study = Study(whole, metric=tuning.metric)
    scores = {
        one.folder: study.overall[level].value
        for (_, _, level), setting in study.settings.items()
        for one in setting.runs
    }
    for method in (method for method in tuning.methods if method.trials):
        firsts = (by_trial[name_of(method), at][0] for at in range(len(method.trials)))
        method.scores = [scores.get(one.folder) for one in firsts]
        if method.winner is None:
            raise LabError(
                f"No trial of {name_of(method)} has a {study.metric_name} on every seed, so "
                f"there is none to test. The runs are in {folder / SEARCH}."
            )
