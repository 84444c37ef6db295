"""An audit's or a ranking's folder: what is written there, and the checks that it keeps."""

import io
import json
import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from rlhf_lab.auditing.findings import Findings
from rlhf_lab.auditing.proposing import Entry, all_checks, with_peoples_work
from rlhf_lab.core.attributes import Attributes
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_bytes, write_csv, write_text
from rlhf_lab.data.checks.gathering import ALL_CHECKS, RANKING, RECORD, TO_CHECK, read_record
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.store import NAME, CheckStore
from rlhf_lab.data.file_votes import FileVotes, ranked_record
from rlhf_lab.data.files.arrays import pack_arrays
from rlhf_lab.data.files.records import json_lines
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.mapping import Flags, Mapping
from rlhf_lab.data.preferences import label_export
from rlhf_lab.data.preferences.base import Export, TextPreferences
from rlhf_lab.votes.estimate import NoiseEstimate

log = logging.getLogger(__name__)

OUTPUTS = "audit.json", "labels.csv", "annotators.csv", "report.html"
EXPORTS = "cleaned", "corrected", "soft_labels"
KINDS = {RECORD: ("an audit", "audit"), RANKING: ("a ranking", "rank")}  # and their commands
PathLike = str | os.PathLike[str]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One command at a time reads and writes a folder's checks."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another command on {folder} to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def check_folder(
    folder: Path, source: Any, mapping: Mapping, outputs: Sequence[str], exports: Sequence[str] = ()
) -> None:
    """The command's earlier files may be replaced, but nobody else's, and never the input.

    The first of the `outputs` is its record. `exports` have the input's suffix.
    """
    option, (a_noun, _) = mapping.option("out").removesuffix("="), KINDS[outputs[0]]
    if folder.exists() and not folder.is_dir():
        raise LabError(f"{option} names a file, {folder}. Name a folder.")
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if (folder / "run.yaml").exists():
        raise LabError(f"{folder} is a run's folder. Change {option}.")
    exported = (file for name in exports for file in folder.glob(f"{name}.*"))
    own = [*map(folder.joinpath, (*outputs, ALL_CHECKS, TO_CHECK, NAME)), *exported]
    record = read_record(folder, outputs[0])
    for target in filter(Path.exists, own):
        if path and path.exists() and target.samefile(path):
            raise LabError(f"That would write over its own input, {path}. Change {option}.")
        listed = not target.name.startswith(EXPORTS[1:]) or target.name in (record or {}).get(
            "files", ()
        )
        if record is None or not listed:
            raise LabError(f"{target} exists, and is not from {a_noun}. Change {option}.")


def provenance(
    command: str, source: Any, folder: Path | None, options: Any, mapping: Mapping
) -> Entry:
    """What it takes to repeat the command, and the line that does. Data in memory has none."""
    scores = getattr(options, "scores", None)
    arrays = scores is not None and not isinstance(scores[0], str)
    if arrays or not isinstance(source, str | os.PathLike):
        return {"out": folder and str(folder)}
    flags = {f.name: x for f in fields(options) if (x := getattr(options, f.name)) != f.default}
    flags |= {f.name: x for f in fields(mapping) if (x := mapping.given(f.name))}
    words = ["rlhf-lab", command, os.fspath(source), *(["--out", str(folder)] if folder else [])]
    for name, value in flags.items():
        values = map(str, value if isinstance(value, list | tuple) else [value])
        words += [Flags().option(name), *values]
    local = {"encoder"} if options.judge_url else {"encoder", "judge"}
    flags |= {name: _anywhere(flags[name]) for name in local & flags.keys()}
    line, out = shlex.join(words), folder and str(folder)
    return {"source": _anywhere(source), "options": flags, "command": line, "out": out}


def repeatable(folder: Path, name: str) -> Entry:
    """The record of this name, if its source is still there."""
    a_noun, command = KINDS[name]
    line, noun = f"rlhf-lab {command} FILE --out {folder}", a_noun.split()[1]
    if (record := read_record(folder, name)) is None:
        raise LabError(f"{folder} holds no {noun}. Make one with {line}.")
    if not record.get("source"):
        raise LabError(f"The {noun} in {folder} does not name a file. Run {line}.")
    if (source := Path(record["source"])).is_absolute() and not (
        "*" in str(source) or source.exists()
    ):
        raise LabError(f"{source} has moved. Run {line}, and its checks follow.")
    return record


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


def write_checks(folder: Path, name: str, found: Attributes, store: CheckStore, keys: Keys) -> None:
    """The record of this name, the store, and its two tables."""
    earlier, tables = read_record(folder, name), {ALL_CHECKS: all_checks(store, keys)}
    # Someone may have to_check.csv open, so it is left alone unless it has to change.
    edited = (earlier or {}).get("fingerprint") != found.fingerprint
    if found.proposed or edited or not (folder / TO_CHECK).exists():
        tables[TO_CHECK] = found.to_check
    for table, lines in tables.items():
        tables[table] = with_peoples_work(folder / table, lines, store, keys, table == TO_CHECK)
    # The record marks the other files as ours. But the checks come first, since an earlier
    # format's can only be read under its own record.
    if earlier:
        store.write(folder)
    write_text(folder / name, json.dumps(found, indent=2, allow_nan=False) + "\n")
    if not earlier:
        store.write(folder)
    for table, lines in tables.items():
        if lines:
            write_csv(folder / table, lines)


def write(
    folder: Path, found: Findings, store: CheckStore, keys: Keys, files: dict[str, bytes]
) -> None:
    earlier = read_record(folder) or {}
    write_checks(folder, RECORD, found, store, keys)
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


def _anywhere(name: PathLike) -> str:
    """A path or a pattern that holds in any working folder. A Hub's name stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() or "*" in str(name) else os.fspath(name)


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
