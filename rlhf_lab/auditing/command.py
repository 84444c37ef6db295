"""`rlhf-lab audit` and `rlhf_lab.audit`."""

import logging
import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.auditing import folder as folders
from rlhf_lab.auditing import proposing
from rlhf_lab.auditing.cleaning import removal_bar
from rlhf_lab.auditing.findings import Findings
from rlhf_lab.auditing.folder import PathLike
from rlhf_lab.auditing.predictions import predict
from rlhf_lab.auditing.report import audit_page
from rlhf_lab.auditing.summary import details, next_step, training
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.checks.gathering import ALL_CHECKS, RECORD, TO_CHECK, gather, take_folder
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.resolving import resolve
from rlhf_lab.data.checks.store import NAME as STORE
from rlhf_lab.data.checks.store import CheckStore
from rlhf_lab.data.file_votes import File, FileVotes, fingerprint
from rlhf_lab.data.language.classes import looks_like_classes, read_classes
from rlhf_lab.data.mapping import HELP, Arguments, Flags, Mapping, Names
from rlhf_lab.data.opinions import Opinions
from rlhf_lab.data.preferences.base import (
    Preferences,
    TrajectoryPreferences,
    read_preferences,
)
from rlhf_lab.engine.hardware import pick_device
from rlhf_lab.text.encoder import EncoderChoice
from rlhf_lab.votes import proposals
from rlhf_lab.votes.estimate import Estimator
from rlhf_lab.votes.proposals import Aim
from rlhf_lab.votes.words import grounds, headline

log = logging.getLogger(__name__)

ENCODER, MAX_TOKENS = "sentence-transformers/all-MiniLM-L6-v2", 256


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
    judge_tokens: int | None = None


def audit(
    source: Any,
    out: PathLike | None = None,
    checked: Any = None,
    *,
    propose: int = 0,
    aim: Aim = "rate",
    scores: Sequence[Any] | None = None,
    judge: str | None = None,
    judge_url: str | None = None,
    judge_tokens: int | None = None,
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
        checked: Trusted answers: `to_check` filled in, any table of `row` and `winner` (for
            classes, `label`), its path, an audit's folder, a list of paths, or a dict by row.
        propose: How many items are to wait for a check, in `to_check`.
        aim: Of the proposals: to narrow the "rate", or to put most "rows" right.
        scores: Two columns, or two arrays, that score each row's sides a and b.
        judge: A reward model or language model whose opinion to add.
        judge_url: The OpenAI-compatible endpoint that serves `judge`.
        judge_tokens: The most that it may write there for a verdict. By default, 4,096.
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
    options = Options(
        encoder, max_tokens, judge, judge_url, scores, text, label, seed, device, judge_tokens
    )
    return run(source, out, checked, propose, aim, options, Arguments(**mapping))


def from_flags(file: PathLike, out: Path, checked: Any = None, **flags: Any) -> Findings:
    """As `audit`, with errors that name the command's flags."""
    mapping = Flags(**{name: flags.pop(name) for name in HELP if name in flags})
    propose, aim = flags.pop("propose", 0), flags.pop("aim", "rate")
    may_call = flags.pop("may_call", True)
    return run(file, out, checked, propose, aim, Options(**flags), mapping, may_call)


def reopen(folder: Path) -> File:
    """The data that this folder is an audit of, as it is now."""
    record = folders.repeatable(folder, RECORD)
    flags = record["options"]
    mapping = Flags(**{name: flags[name] for name in HELP if name in flags})
    return read_source(record["source"], mapping, flags.get("text"), flags.get("label"))


def repeat(folder: Path, checked: Any = None, propose: int = 0) -> Findings:
    """Bring an audit up to date with the answers in its `to_check.csv`, and any `checked`.

    A folder may be a stranger's, so this calls no endpoint: such a judge's opinions are cached.
    """
    record = folders.repeatable(folder, RECORD)
    flags = record["options"] | {"propose": propose, "may_call": False}
    return from_flags(record["source"], folder, checked, **flags)


def run(
    source: Any,
    out: PathLike | None,
    checked: Any,
    propose: int,
    aim: Aim,
    options: Options,
    mapping: Mapping,
    may_call: bool = True,
) -> Findings:
    """Read, predict, estimate, write."""
    _validate(options, propose, aim, mapping)
    opinions = Opinions(
        options.scores, options.judge, options.judge_url, options.judge_tokens, may_call
    )
    rng = Stream(options.seed, "audit", pick_device(options.device))
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        folders.check_folder(folder, source, mapping, folders.OUTPUTS, folders.EXPORTS)
    votes = FileVotes(file := read_source(source, mapping, options.text, options.label))
    if not votes.table.counts.any():
        raise LabError(
            f"{file.reading.source} has nothing to judge: no unchecked row takes a side between "
            "two different things."
        )
    with nullcontext() if folder is None else folders.locked(folder):
        store = gather(keys := Keys(votes), checked, folder)
        if checked is not None and not (store.answers or propose):
            log.warning(
                f"The checks hold no answer yet: fill in their {votes.answer_column} column."
            )
        outside = opinions.margins(source, votes, mapping, rng.device)
        encoder = EncoderChoice(options.encoder, max_tokens=options.max_tokens)
        keep = folder is not None or not isinstance(file, TrajectoryPreferences)
        predicted = predict(votes, encoder, outside, options.seed, rng, keep)

        if folder is not None:  # people may have answered more meanwhile
            take_folder(store, keys, folder)
        estimator, stored = Estimator(votes.table, predicted), resolve(store, keys)
        judged = estimator.given(stored.checks)
        tally, checks = votes.table.counted.tally, stored.checks

        def pick(count: int, frame: np.ndarray, rng: Stream) -> tuple[np.ndarray, np.ndarray]:
            return proposals.propose(count, tally, estimator.predictions(checks), frame, aim, rng)

        proposing.draw(store, keys, stored, tally.sum(1) > 0, pick, propose, options.seed)
        stored = resolve(store, keys)
        found = Findings(keys, predicted, judged, stored, removal_bar(estimator, judged))
        found.to_check = proposing.to_check(store, keys, stored.open)
        found.update(folders.provenance("audit", source, folder, options, mapping))
        found["fingerprint"] = fingerprint(file)
        found["proposed"] = len(found.to_check) if propose else 0
        found["train_command"] = _train_command(file, source, found, options, mapping)
        if folder is not None:
            _write(folder, found, store, keys)
    return found


def _write(folder: Path, found: Findings, store: CheckStore, keys: Keys) -> None:
    votes, made = keys.votes, folders.exports(keys.votes, found)
    found["files"] = [
        *(name for name in folders.OUTPUTS if found.annotators or name != "annotators.csv"),
        *made,
        *[ALL_CHECKS, STORE] * bool(store.answers),
        *[TO_CHECK] * bool(found.to_check),
    ]
    files = {name: export.content for name, export in made.items()}
    files["report.html"] = audit_page(votes, found).encode(errors="replace")
    folders.write(folder, found, store, keys, files)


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
    lines += [f"  {'Report':<12}{out / 'report.html'}", "", training(found)]
    return "\n".join(lines + [f"\n  {found.train_command}"] * bool(found.train_command))


def _validate(options: Options, propose: int, aim: Aim, mapping: Mapping) -> None:
    def name(option: str) -> str:
        return mapping.option(option).removesuffix("=")

    proposing.validate(propose, options, mapping)
    if options.max_tokens < 8:
        raise LabError(f"{name('max_tokens')} must be at least 8.")
    if aim not in ("rate", "rows"):
        raise LabError(f"{name('aim')} must be rate or rows.")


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


def _train_command(
    file: File, source: Any, found: Findings, options: Options, mapping: Mapping
) -> str | None:
    """On the data as it is, with the checks and opinions. Classes and data in memory have none."""
    if not (found.command and found.out and isinstance(file, Preferences)):
        return None
    if isinstance(file, TrajectoryPreferences):
        checks = f", checked={found.out!r}" * bool(found.checks)
        return f"rlhf_lab.fit_reward(rlhf_lab.Preferences.load({os.fspath(source)!r}){checks})"

    def value(text: str) -> str:
        """Hydra has a grammar of its own."""
        return (
            text
            if re.fullmatch(r"[A-Za-z_./][\w./-]*", text, re.ASCII)
            else "'" + text.replace("'", "\\'") + "'"
        )

    words = [f"env.path={value(os.fspath(source))}"]
    words += [f"env.checked={value(found.out)}"] * bool(found.checks)
    for name in "scores", "judge", "judge_url":
        if given := getattr(options, name):
            text = f"[{','.join(map(value, given))}]" if name == "scores" else value(given)
            words += [f"env.opinion.{name}={text}"]
    for name in filter(mapping.given, HELP):
        words += [f"env.columns.{name}=[{','.join(map(value, mapping.given(name)))}]"]
    return shlex.join(["rlhf-lab", "train", "env=chat", *words])
