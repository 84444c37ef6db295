"""An audit's folder: what is written there, and the checks that it keeps from round to round."""

import io
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from rlhf_lab.auditing.findings import Findings
from rlhf_lab.auditing.proposing import Entry
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_bytes, write_csv, write_text
from rlhf_lab.data.checks.gathering import ALL_CHECKS, RECORD, TO_CHECK, read_record
from rlhf_lab.data.checks.store import NAME, CheckStore
from rlhf_lab.data.file_votes import FileVotes, ranked_record
from rlhf_lab.data.files.arrays import pack_arrays
from rlhf_lab.data.files.records import json_lines
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences import label_export
from rlhf_lab.data.preferences.base import Export, TextPreferences
from rlhf_lab.votes.estimate import NoiseEstimate

log = logging.getLogger(__name__)

OUTPUTS = "audit.json", "labels.csv", "annotators.csv", "report.html"
EXPORTS = "cleaned", "corrected", "soft_labels"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One audit at a time reads and writes a folder's checks."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another audit of {folder} to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def check_folder(folder: Path, source: Any, mapping: Mapping) -> None:
    """An earlier audit's files may be replaced, but nobody else's, and never the input."""
    option = mapping.option("out").removesuffix("=")
    if folder.exists() and not folder.is_dir():
        raise LabError(f"{option} names a file, {folder}. Name a folder.")
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if (folder / "run.yaml").exists():
        raise LabError(f"{folder} is a run's folder. Change {option}.")
    exports = (file for name in EXPORTS for file in folder.glob(f"{name}.*"))
    own = [*map(folder.joinpath, (*OUTPUTS, ALL_CHECKS, TO_CHECK, NAME)), *exports]
    record = read_record(folder)
    for target in filter(Path.exists, own):
        if path and path.exists() and target.samefile(path):
            raise LabError(f"The audit would write over its own input, {path}. Change {option}.")
        listed = not target.name.startswith(EXPORTS[1:]) or target.name in (record or {}).get(
            "files", ()
        )
        if record is None or not listed:
            raise LabError(f"{target} exists, and is not from an audit. Change {option}.")


def exports(votes: FileVotes, found: Findings) -> dict[str, Export]:
    """The data less its wrong rows, with them put right, and with one soft label for each item."""
    dropped = {row["row"] for row in found.rows if row["removed"]}
    file, judged = votes.file, found.estimate
    wrong = np.flatnonzero(judged.p_wrong >= found.removal_bar)
    # A few corrections are no reason to give the user's file a column that it lacks.
    marking = judged.uses_checks or file.votes.checked.any()
    known = np.flatnonzero(
        marking & (judged.checks.answer[votes.table.item] >= 0) & votes.table.decided
    ).tolist()
    if isinstance(file, Classes):
        best = judged.posterior.argmax(1)[votes.table.item[wrong]]
        changes = dict(zip(wrong.tolist(), best.tolist(), strict=True))
        cleaned = file.export(dropped, {})
        corrected = file.export((), changes, known) if changes or known else cleaned
    else:
        cleaned = file.export(dropped)
        corrected = file.export((), wrong.tolist(), known) if len(wrong) or known else cleaned
    made = {"cleaned": cleaned, "corrected": corrected}
    if judged.basis != "nothing":
        made["soft_labels"] = _soft_labels(votes, judged)
    return {name + export.suffix: export for name, export in made.items()}


def write(
    folder: Path,
    found: Findings,
    store: CheckStore,
    tables: dict[str, list[Entry]],
    files: dict[str, bytes],
) -> None:
    earlier = read_record(folder) or {}
    # The record marks the other files as an audit's. But the checks come first, since an earlier
    # format's can only be read under its own record.
    if earlier:
        store.write(folder)
    write_text(folder / RECORD, json.dumps(found, indent=2, allow_nan=False) + "\n")
    if not earlier:
        store.write(folder)
    for name, lines in tables.items():
        if lines:
            write_csv(folder / name, lines)
    write_csv(folder / "labels.csv", found.rows)
    if found.annotators:
        write_csv(folder / "annotators.csv", found.annotators)
    else:
        (folder / "annotators.csv").unlink(missing_ok=True)
    for name, content in files.items():
        write_bytes(folder / name, content)
    for path in (path for name in EXPORTS for path in folder.glob(f"{name}.*")):
        if path.name in earlier.get("files", ()) and path.name not in files:
            path.unlink()


def _soft_labels(votes: FileVotes, judged: NoiseEstimate) -> Export:
    file = votes.file
    checked = judged.checks.checked
    items = np.flatnonzero(votes.table.tally.any(1) | checked)
    rows, chances, checked = votes.rows[items], judged.posterior[items].round(4), checked[items]
    if isinstance(file, Classes):
        lines: Iterator[Entry] = (
            {"text": file.texts[file.text[row]], "label": file.spellings[own.argmax()]}
            | {"probabilities": dict(zip(file.classes, own.tolist(), strict=True))}
            for row, own in zip(rows, chances, strict=True)
        )
        return Export(".jsonl", json_lines(lines))
    b = [votes.choice_in(row, "b") or 0 for row in rows]
    label = chances[np.arange(len(rows)), b]
    if isinstance(file, TextPreferences):
        lines = (
            ranked_record(file, row, chance) | {"checked": known, "format": label_export.FORMAT}
            for row, chance, known in zip(rows, label.tolist(), checked.tolist(), strict=True)
        )
        return Export(".jsonl", json_lines(lines))
    others = np.setdiff1d(np.arange(len(file)), rows).tolist()
    arrays = dict(np.load(io.BytesIO(file.export(others).content)))
    arrays.pop("annotator", None)
    return Export(".npz", pack_arrays(arrays | {"label": label, "checked": checked}))
