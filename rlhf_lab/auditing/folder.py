"""An audit's folder: what is written there, and the checks that it keeps from round to round."""

import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.auditing.checks import Entry, has_answers
from rlhf_lab.auditing.findings import FORMAT, Findings
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_bytes, write_csv, write_text
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.data.files.arrays import pack_arrays
from rlhf_lab.data.files.records import json_lines
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences import label_export
from rlhf_lab.data.preferences.base import Export, TextPreferences
from rlhf_lab.votes.estimate import NoiseEstimate

OUTPUTS = "audit.json", "labels.csv", "annotators.csv", "report.html"
EXPORTS = "cleaned", "corrected", "soft_labels"
ALL_CHECKS, TO_CHECK = "all_checks.csv", "to_check.csv"


def read_record(folder: Path) -> Entry | None:
    """The folder's `audit.json`, if it has one."""
    if not (path := folder / "audit.json").is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise LabError(f"{path} is damaged, or is not from an audit.") from error
    if newer:
        raise LabError(f"{path} has a newer format than this version reads. Upgrade.")
    return record


def check_folder(folder: Path, source: Any, mapping: Mapping) -> None:
    """An earlier audit's files may be replaced, but nobody else's, and never the input."""
    option = mapping.option("out").removesuffix("=")
    if folder.exists() and not folder.is_dir():
        raise LabError(f"{option} names a file, {folder}. Name a folder.")
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    exports = (file for name in EXPORTS for file in folder.glob(f"{name}.*"))
    own = [*map(folder.joinpath, (*OUTPUTS, ALL_CHECKS, TO_CHECK)), *exports]
    record = read_record(folder)
    for target in filter(Path.exists, own):
        if path and path.exists() and target.samefile(path):
            raise LabError(f"The audit would write over its own input, {path}. Change {option}.")
        listed = not target.name.startswith(EXPORTS[1:]) or target.name in (record or {}).get(
            "files", ()
        )
        if record is None or not listed:
            raise LabError(f"{target} exists, and is not from an audit. Change {option}.")


def earlier_checks(out: Path | None, tables: list[Any], data: str) -> Iterator[Path]:
    """Those in the output folder, and in any audit's folder that holds one of these tables."""
    paths = [Path(table).expanduser() for table in tables if isinstance(table, str | os.PathLike)]
    for folder in dict.fromkeys([*filter(None, [out]), *(path.parent for path in paths)]):
        own = [file for name in (ALL_CHECKS, TO_CHECK) if (file := folder / name).is_file()]
        if not own or (record := read_record(folder)) is None:
            continue
        if record.get("fingerprint") == data:
            yield from sorted(own, key=lambda file: file.stat().st_mtime_ns)  # the newer corrects
        elif set(own) & set(paths) or (folder == out and any(map(has_answers, own))):
            raise LabError(
                f"The checks in {folder} are for other data, whose rows would not line up with "
                "these. Audit the data that they were made for, or use another folder."
            )


def exports(votes: FileVotes, found: Findings, is_wrong: np.ndarray) -> dict[str, Export]:
    """The data less its wrong rows, with them put right, and with one soft label for each item."""
    dropped = {row["row"] for row in found.rows if row["removed"]}
    file, judged, wrong = votes.file, found.estimate, np.flatnonzero(is_wrong)
    if isinstance(file, Classes):
        best = judged.posterior.argmax(1)[votes.table.item[wrong]]
        cleaned = file.export(dropped, {})
        changes = dict(zip(wrong.tolist(), best.tolist(), strict=True))
        corrected = file.export((), changes) if changes else cleaned
    else:
        cleaned = file.export(dropped)
        corrected = file.export((), wrong.tolist()) if len(wrong) else cleaned
    made = {"cleaned": cleaned, "corrected": corrected}
    if judged.basis != "nothing":
        made["soft_labels"] = _soft_labels(votes, judged)
    return {name + export.suffix: export for name, export in made.items()}


def write(folder: Path, found: Findings, checks: list[Entry], files: dict[str, bytes]) -> None:
    earlier = read_record(folder) or {}
    folder.mkdir(parents=True, exist_ok=True)
    stale = earlier.get("fingerprint") != found.fingerprint
    if stale:  # `earlier_checks` has seen that it holds no answer
        (folder / TO_CHECK).unlink(missing_ok=True)
    # First, since it is what marks the other files as an audit's.
    write_text(folder / "audit.json", json.dumps(found, indent=2, allow_nan=False) + "\n")
    if checks:
        write_csv(folder / ALL_CHECKS, checks)
    if found.to_check:
        write_csv(folder / TO_CHECK, found.to_check)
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
    checked = np.isin(np.arange(len(votes.rows)), judged.checks.item)
    items = np.flatnonzero(votes.table.tally.any(1) | checked)
    rows, chances, checked = votes.rows[items], judged.posterior[items].round(4), checked[items]
    if isinstance(file, Classes):
        lines = (
            {"text": file.texts[file.text[row]], "label": file.spellings[own.argmax()]}
            | {"probabilities": dict(zip(file.classes, own.tolist(), strict=True))}
            for row, own in zip(rows, chances, strict=True)
        )
        return Export(".jsonl", json_lines(lines))
    b = [votes.choice_in(row, "b") or 0 for row in rows]
    label = chances[np.arange(len(rows)), b]
    if isinstance(file, TextPreferences):
        lines = (
            dict(zip(["prompt", "response_a", "response_b"], file.contents(row), strict=True))
            | {"winner": chance, "checked": known, "format": label_export.FORMAT}
            for row, chance, known in zip(rows, label.tolist(), checked.tolist(), strict=True)
        )
        return Export(".jsonl", json_lines(lines))
    others = np.setdiff1d(np.arange(len(file)), rows).tolist()
    arrays = dict(np.load(io.BytesIO(file.export(others).content)))
    arrays.pop("annotator", None)
    return Export(".npz", pack_arrays(arrays | {"label": label, "checked": checked}))
