"""`sweep.json`: the jobs that a sweep is meant to run, so that a missing one can be noticed."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlhf_lab.config.compose import Request
from rlhf_lab.config.keys import differing_keys, has_choices, is_circumstance, keys_changed_by_user
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_text
from rlhf_lab.engine.folder import RunFolder, check_format
from rlhf_lab.migrations.configs import FORMAT, migrated_job

NAME = "sweep.json"


def write_manifest(sweep: Path, jobs: Sequence[Request]) -> None:
    entries = [
        {"folder": os.path.relpath(j.folder, sweep), "overrides": j.overrides, "config": j.config}
        for j in jobs
    ]
    write_text(sweep / NAME, json.dumps({"format": FORMAT, "jobs": entries}))


def read_manifest(sweep: Path) -> list[Request]:
    path = sweep / NAME
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], FORMAT, path)
        if not all(has_choices(job["config"]) for job in content["jobs"]):
            raise ValueError
        jobs = (migrated_job(job, content["format"]) for job in content["jobs"])
        return [Request(config, (sweep / folder).resolve(), own) for config, folder, own in jobs]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise LabError(f"{path} is damaged, so jobs that never started go unnoticed.") from error


def with_first_settings(sweep: Path, jobs: Sequence[Request]) -> list[Request]:
    """Gives jobs that have not begun, and added seeds, the settings that the sweep began with.

    Otherwise a change in our defaults would make them differ from the jobs that have run. Such a
    job gets its `run.yaml` now, and then goes on with it as any repeated command does.
    """
    try:
        planned = read_manifest(sweep)
    except LabError:
        return list(jobs)
    if not any(RunFolder(job.folder).checkpoint.exists() for job in planned):
        return list(jobs)
    first = {_setting(job): job.config for job in planned}
    for job in planned:
        if RunFolder(job.folder).was_refused():  # so its settings may have been mended since
            first.pop(_setting(job), None)

    kept = []
    for job in jobs:
        config = first.get(_setting(job), job.config) | {"seed": job.config["seed"]}
        changed = not all(map(is_circumstance, differing_keys(config, job.config)))
        if changed and not keys_changed_by_user(config, job.config):
            job = replace(job, config=config)
            job.folder.mkdir(parents=True, exist_ok=True)
            if not any(job.folder.glob("[!.]*")):
                RunFolder(job.folder).write_config(config)
        kept.append(job)
    return kept


def _setting(job: Request) -> frozenset[str]:
    """What its seeds have in common."""
    pairs = zip(job.overridden_keys, job.overrides, strict=True)
    return frozenset(word for key, word in pairs if key != "seed" and not is_circumstance(key))
