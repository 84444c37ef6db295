"""`rlhf-lab audit` and `rlhf_lab.audit`."""

import logging
import os
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.auditing import folder as folders
from rlhf_lab.auditing import opinions
from rlhf_lab.auditing.checks import Entry, entries, entry, read_checks, tables_in
from rlhf_lab.auditing.cleaning import wrong_votes
from rlhf_lab.auditing.findings import Findings
from rlhf_lab.auditing.predictions import fingerprint, predict
from rlhf_lab.auditing.report import audit_page
from rlhf_lab.auditing.summary import details, next_step
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.file_votes import File, FileVotes
from rlhf_lab.data.language.classes import Classes, looks_like_classes, read_classes
from rlhf_lab.data.mapping import HELP, Arguments, Flags, Mapping, Names
from rlhf_lab.data.preferences.base import (
    Preferences,
    TextPreferences,
    TrajectoryPreferences,
    read_preferences,
)
from rlhf_lab.engine.hardware import pick_device
from rlhf_lab.text.encoder import EncoderChoice
from rlhf_lab.votes.checks import Checks, propose
from rlhf_lab.votes.estimate import Estimator
from rlhf_lab.votes.words import grounds, headline

log = logging.getLogger(__name__)

ENCODER, MAX_TOKENS = "sentence-transformers/all-MiniLM-L6-v2", 256
CELL = 30_000  # characters; a spreadsheet's cell holds little more
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """What an audit's folder records, so that the audit can be made again with new checks."""

    encoder: str = ENCODER
    max_tokens: int = MAX_TOKENS
    judge: str | None = None
    judge_url: str | None = None
    scores: Sequence[Any] | None = None
    text: str | None = None
    label: str | None = None
    seed: int = 0
    device: str = "auto"


def audit(
    source: Any,
    out: PathLike | None = None,
    checked: Any = None,
    *,
    propose: int = 0,
    scores: Sequence[Any] | None = None,
    judge: str | None = None,
    judge_url: str | None = None,
    text: str | None = None,
    label: str | None = None,
    encoder: str = ENCODER,
    max_tokens: int = MAX_TOKENS,
    seed: int = 0,
    device: str = "auto",
    **mapping: Names,
) -> Findings:
    """Estimate how many labels are wrong, which ones, and whose.

    Example:
        >>> first = rlhf_lab.audit(votes, propose=100)
        >>> answers = [line | {"winner": ask(line)} for line in first.to_check]
        >>> rlhf_lab.audit(votes, checked=answers).noise_rate_interval

    Args:
        source: A `Preferences`, anything that `Preferences.load` takes, or a table of classes.
        out: A folder for the report and the other files. Without it, none is written.
        checked: Trusted answers: a table of `row` and `winner` (for classes, `label`), its path,
            a list of paths, or a dict from rows to answers.
        propose: How many items to pick for checking, into `to_check`.
        scores: Two columns, or two arrays, that score each row's sides a and b.
        judge: A reward model or language model whose opinion to add.
        judge_url: The OpenAI-compatible endpoint that serves `judge`.
        text: For classes, the column of texts.
        label: For classes, the column of labels.
        encoder: The Hugging Face model that embeds texts.
        max_tokens: How much of each text it reads.
        seed: For the reward model and the proposals.
        device: auto, cpu, cuda or cuda:N.
        **mapping: For unusual column names and labels, as in `winner="best"`.
    """
    if unknown := mapping.keys() - HELP.keys():
        raise LabError(f"There is no argument {min(unknown)}. For columns: {', '.join(HELP)}.")
    options = Options(encoder, max_tokens, judge, judge_url, scores, text, label, seed, device)
    return run(source, out, checked, propose, options, Arguments(**mapping))


def from_flags(file: PathLike, out: Path, checked: Any = None, **flags: Any) -> Findings:
    """As `audit`, with errors that name the command's flags."""
    mapping = Flags(**{name: flags.pop(name) for name in HELP if name in flags})
    propose = flags.pop("propose", 0)
    return run(file, out, checked, propose, Options(**flags), mapping)


def reopen(folder: Path) -> File:
    """The data that this folder is an audit of."""
    record = _record(folder)
    flags = record["options"]
    mapping = Flags(**{name: flags[name] for name in HELP if name in flags})
    file = read_source(record["source"], mapping, flags.get("text"), flags.get("label"))
    if fingerprint(file) != record["fingerprint"]:
        raise LabError(f"{record['source']} has changed since the audit in {folder} was made.")
    return file


def repeat(folder: Path, checked: Any = None, propose: int = 0) -> Findings:
    """Bring an audit up to date with the answers in its `to_check.csv`, and any `checked`."""
    record = _record(folder)
    return from_flags(record["source"], folder, checked, propose=propose, **record["options"])


def run(
    source: Any,
    out: PathLike | None,
    checked: Any,
    propose: int,
    options: Options,
    mapping: Mapping,
) -> Findings:
    _validate(options, propose, mapping)
    rng = Stream(options.seed, "audit", pick_device(options.device))
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        folders.check_folder(folder, source, mapping)
    file = read_source(source, mapping, options.text, options.label)
    votes = FileVotes(file)
    if not votes.table.counts.any():
        raise LabError(
            f"{file.reading.source} has nothing to judge: no unchecked row takes a side between "
            "two different things."
        )
    data, tables = fingerprint(file), tables_in(checked)
    checks = read_checks([*folders.earlier_checks(folder, tables, data), *tables], votes)
    if tables and not len(checks):
        log.warning(f"The checks hold no answer yet: fill in their {votes.answer_column} column.")

    outside = _opinions(source, votes, options, mapping, rng)
    encoder = EncoderChoice(options.encoder, max_tokens=options.max_tokens)
    keep = folder is not None or not isinstance(file, TrajectoryPreferences)
    predicted = predict(votes, encoder, outside, options.seed, rng, keep)
    estimator = Estimator(votes.table, predicted)
    judged = estimator.given(checks)
    wrong = wrong_votes(estimator, judged)
    found = Findings(votes, predicted, judged, wrong)
    found.to_check = _to_check(propose, votes, estimator, checks, options.seed)
    found.update(_provenance(source, folder, options, mapping), fingerprint=data)
    found["proposed"] = len(found.to_check)
    if folder is not None:
        made = folders.exports(votes, found, wrong)
        found["files"] = [
            *(name for name in folders.OUTPUTS if found.annotators or name != "annotators.csv"),
            *made,
            *[folders.ALL_CHECKS] * bool(len(checks)),
            *[folders.TO_CHECK] * bool(found.to_check),
        ]
        page = audit_page(votes, found)
        files = {name: export.content for name, export in made.items()}
        files["report.html"] = page.encode(errors="replace")
        folders.write(folder, found, entries(checks, votes), files)
    return found


def summary(found: Findings, out: Path) -> str:
    advice, command = next_step(found)
    lines = [
        textwrap.fill(text, 100)
        for text in (headline(found.estimate), grounds(found.estimate), advice)
    ]
    lines += [f"\n  {command}\n" if command else ""]
    for name, text in details(found).items():
        lines.append(
            textwrap.fill(text, 100, initial_indent=f"  {name:<12}", subsequent_indent=" " * 14)
        )
    return "\n".join([*lines, f"  {'Report':<12}{out / 'report.html'}"])


def _validate(options: Options, propose: int, mapping: Mapping) -> None:
    def name(option: str) -> str:
        return mapping.option(option).removesuffix("=")

    if options.max_tokens < 8:
        raise LabError(f"{name('max_tokens')} must be at least 8.")
    if not isinstance(propose, int | np.integer) or propose < 0:
        raise LabError(f"{name('propose')} must be a number of items to check.")
    if options.judge_url and not options.judge:
        raise LabError(f"{name('judge_url')} needs {name('judge')}, the model's name there.")


def read_source(
    source: Any, mapping: Mapping, text: str | None = None, label: str | None = None
) -> File:
    """Preferences or, failing that, classes."""
    if text or label:
        return read_classes(source, mapping, text, label)
    try:
        return read_preferences(source, mapping)
    except LabError:
        of_pairs = any(map(mapping.given, HELP.keys() - {"annotator", "encoding", "ignore"}))
        if of_pairs or not looks_like_classes(source, mapping):
            raise
    return read_classes(source, mapping, None, None)


def _opinions(
    source: Any, votes: FileVotes, options: Options, mapping: Mapping, rng: Stream
) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    file = votes.file
    if options.scores is None and not options.judge:
        return found
    if not isinstance(file, Preferences):
        raise LabError("Scores and judges are for pairs, and this data holds classes.")
    if options.scores is not None:
        found["scores"] = opinions.score_margins(options.scores, source, file, votes, mapping)
    if options.judge:
        if not isinstance(file, TextPreferences):
            raise LabError("A judge reads text, and this data holds trajectories.")
        model, url = options.judge, options.judge_url
        found["judge"] = opinions.judge_margins(model, url, file, votes, rng.device)
    return found


def _to_check(
    count: int, votes: FileVotes, estimator: Estimator, checks: Checks, seed: int
) -> list[Entry]:
    """They show what is to be judged, and no vote."""
    if not count:
        return []
    round = int(checks.round.max(initial=0)) + 1
    file, chances = votes.file, estimator.predictions(checks)
    rng = Stream(seed, f"audit.round{round}")
    items, picks = propose(count, votes.table.counted, chances, checks, rng)
    if len(items) < count:
        log.warning(f"Only {len(items):,} {votes.noun}s are left to check.")
    lines = []
    for row, chance in zip(votes.rows[items].tolist(), picks.tolist(), strict=True):
        shown = {"text": file.texts[file.text[row]]} if isinstance(file, Classes) else {}
        if isinstance(file, TextPreferences):
            shown = dict(zip(["prompt", "response_a", "response_b"], file.row(row), strict=True))
        line = entry(row, "", round, chance, votes)
        lines.append(line | {name: text[:CELL] for name, text in shown.items()})
    return lines


def _provenance(source: Any, folder: Path | None, options: Options, mapping: Mapping) -> Entry:
    """What it takes to repeat the audit, and the command that does. Data in memory has none."""
    arrays = options.scores is not None and not isinstance(options.scores[0], str)
    if arrays or not isinstance(source, str | os.PathLike):
        return {"out": folder and str(folder)}
    flags = {f.name: x for f in fields(options) if (x := getattr(options, f.name)) != f.default}
    flags |= {name: mapping.given(name) for name in HELP if mapping.given(name)}
    words = ["rlhf-lab", "audit", os.fspath(source), *(["--out", str(folder)] if folder else [])]
    for name, value in flags.items():
        values = map(str, value if isinstance(value, list | tuple) else [value])
        words += [Flags().option(name), *values]
    local = {"encoder"} if options.judge_url else {"encoder", "judge"}
    flags |= {name: _anywhere(flags[name]) for name in local & flags.keys()}
    command, out = shlex.join(words), folder and str(folder)
    return {"source": _anywhere(source), "options": flags, "command": command, "out": out}


def _anywhere(name: PathLike) -> str:
    """A path or a pattern that holds in any working folder. A Hub's name stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() or "*" in str(name) else os.fspath(name)


def _record(folder: Path) -> Entry:
    if (record := folders.read_record(folder)) is None:
        raise LabError(
            f"{folder} holds no audit. Make one with rlhf-lab audit FILE --out {folder}."
        )
    if not record.get("source"):
        raise LabError(f"The audit in {folder} does not name a file. Audit the data again.")
    return record
