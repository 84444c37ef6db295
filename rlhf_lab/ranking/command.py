"""`rlhf-lab rank` and `rlhf_lab.rank`."""

import logging
import os
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.auditing import folder as folders
from rlhf_lab.auditing import proposing
from rlhf_lab.auditing.folder import PathLike
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_csv, write_text
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.battles import Battles, BattleVotes, read_battles
from rlhf_lab.data.checks.gathering import RANKING, gather, take_folder
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.resolving import Resolved, resolve
from rlhf_lab.data.file_votes import digest
from rlhf_lab.data.mapping import BATTLE_HELP, BattleArguments, BattleFlags, BattleMapping, Names
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.hardware import pick_device
from rlhf_lab.ranking.panel import panel_of
from rlhf_lab.ranking.ratings import Answers, Rater, Ratings
from rlhf_lab.ranking.report import ranking_page
from rlhf_lab.ranking.result import Ranking
from rlhf_lab.votes.proposals import sample
from rlhf_lab.votes.table import NO_SIDE

log = logging.getLogger(__name__)

OUTPUTS = RANKING, "ranking.csv", "win_rates.csv", "report.html"
IN_A_RUN = "ranking"  # the default folder
COMPARED = 100  # models in win_rates.csv


@dataclass(frozen=True)
class Options:
    """What a ranking's folder records, so that it can be made again with new checks."""

    judge: str | None = None
    judge_url: str | None = None
    judge_tokens: int | None = None
    seed: int = 0
    device: str = "auto"


def rank(
    source: Any,
    out: PathLike | None = None,
    checked: Any = None,
    propose: int = 0,
    *,
    judge: str | None = None,
    judge_url: str | None = None,
    judge_tokens: int | None = None,
    seed: int = 0,
    device: str = "auto",
    **mapping: Names,
) -> Ranking:
    """Rate models by judges' verdicts on their battles, corrected by a few trusted checks.

    Example:
        >>> first = rlhf_lab.rank(battles, propose=300)
        >>> answers = [line | {"winner": ask(line)} for line in first.to_check]
        >>> rlhf_lab.rank(battles, checked=answers).win_rate("new", "old")

    Args:
        source: A table of `model_a`, `model_b` and `winner`, in any form that `Preferences.load`
            takes; or a chat run's folder.
        out: A folder for the report and the other files. Without it, none is written.
        checked: Trusted answers: `to_check` filled in, any table of `row` and `winner`, its path,
            a ranking's folder, a list of paths, or a dict by row.
        propose: How many battles are to wait for a check, in `to_check`.
        judge: A reward model or language model, for the battles that have text and no verdict.
        judge_url: The OpenAI-compatible endpoint that serves `judge`.
        judge_tokens: The most that it may write there for a verdict. By default, 4,096.
        seed: For the proposals, and the draws behind the intervals.
        device: For `judge`: auto, cpu, cuda or cuda:N.
        **mapping: For unusual column names and labels, as in `model_a="left_model"`.
    """
    if unknown := mapping.keys() - BATTLE_HELP.keys():
        known = ", ".join(BATTLE_HELP)
        raise LabError(f"There is no argument {min(unknown)}. For columns: {known}.")
    options = Options(judge, judge_url, judge_tokens, seed, device)
    return run(source, out, checked, propose, options, BattleArguments(**mapping))


def from_flags(
    file: PathLike, out: Path, checked: Any = None, may_call: bool = True, **flags: Any
) -> Ranking:
    """As `rank`, with errors that name the command's flags."""
    mapping = BattleFlags(**{name: flags.pop(name) for name in BATTLE_HELP if name in flags})
    propose = flags.pop("propose", 0)
    return run(file, out, checked, propose, Options(**flags), mapping, may_call)


def reopen(folder: Path) -> BattleVotes:
    """The battles that this folder ranks, as they are now."""
    record = folders.repeatable(folder, RANKING)
    columns = {name: x for name, x in record["options"].items() if name in BATTLE_HELP}
    return BattleVotes(_read(record["source"], BattleFlags(**columns)))


def repeat(folder: Path) -> Ranking:
    """Bring a ranking up to date with its checks. A folder may be a stranger's, so this calls no
    endpoint: such a judge's verdicts come from the cache.
    """
    record = folders.repeatable(folder, RANKING)
    return from_flags(record["source"], folder, may_call=False, **record["options"])


def run(
    source: Any,
    out: PathLike | None,
    checked: Any,
    propose: int,
    options: Options,
    mapping: BattleMapping,
    may_call: bool = True,
) -> Ranking:
    """Read, judge, rate, propose, write."""
    proposing.validate(propose, options, mapping)
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        folders.check_folder(folder, source, mapping, OUTPUTS)
    votes = BattleVotes(_read(source, mapping))
    with nullcontext() if folder is None else folders.locked(folder):
        store = gather(keys := Keys(votes), checked, folder)
        if checked is not None and not (store.answers or propose):
            log.warning("The checks hold no answer yet: fill in their winner column.")
        if options.judge:
            votes = _with_judge(votes, options, may_call)
            if folder is not None:  # people may have answered more meanwhile
                take_folder(store, keys, folder)
        (panel, judges), stored = panel_of(votes), resolve(store, keys)
        has_text, identical = votes.file.has_text[votes.rows], votes.file.identical(votes.rows)
        answers, rater = _answers(stored), Rater(panel, identical)
        if not (judges or answers.checked.any() or propose or store.rounds):
            winner, judge, count = (mapping.option(x) for x in ("winner", "judge", "propose"))
            raise LabError(
                f"{votes.file.reading.source} has no verdict. Name their column with {winner}, ask "
                f"a model with {judge}, or check some battles yourself with {count}."
            )
        before = after = rater.given(None, options.seed)
        if answers.checked.any():
            after = rater.given(answers, options.seed)
        checkable = (panel.schedule.a != panel.schedule.b) & ~identical
        checkable &= has_text | (not votes.shows_text)
        pick = partial(_pick, rater, after)
        proposing.draw(store, keys, stored, checkable, pick, propose, options.seed)
        stored = resolve(store, keys) if propose else stored

        found = Ranking(panel, votes.file.models, judges, answers, before, after)
        found.to_check = proposing.to_check(store, keys, stored.open)
        found.update(
            folders.provenance("rank", source, folder, options, mapping),
            reading=str(votes.file.reading),
            has_text=votes.shows_text,
            checks_waiting=len(stored.open),
            checks_gone=stored.gone,
            proposed=len(found.to_check) if propose else 0,
            fingerprint=digest(votes.ids),
        )
        if folder is not None:
            name = Path(votes.file.reading.source).name
            page, rates = ranking_page(found, name), found.win_rates(COMPARED)
            folders.write_checks(folder, RANKING, found, store, keys)
            write_csv(folder / "ranking.csv", found.table)
            write_csv(folder / "win_rates.csv", rates)
            write_text(folder / "report.html", page)
    return found


def is_run(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and RunFolder(source).config.is_file()


def _read(source: Any, mapping: BattleMapping) -> Battles:
    if is_run(source) and not (source := (own := RunFolder(source)).battles).is_file():
        raise LabError(
            f"The run in {own.path} has no {source.name}. A chat run writes it when it has sampled "
            "replies from the tuned and the base model."
        )
    return read_battles(source, mapping)


def _with_judge(votes: BattleVotes, options: Options, may_call: bool) -> BattleVotes:
    """Its verdict is the side that it prefers over both orders."""
    from rlhf_lab.text.judge import opinions

    file, own = votes.file, votes.file.votes
    if not file.has_text.any():
        raise LabError(f"A judge reads text, and {file.reading.source} has no responses.")
    judged = votes.table.by_item(~np.isnan(own.label) & ~own.checked) > 0
    rows = votes.rows[~judged & file.has_text[votes.rows]]
    if not len(rows):
        log.warning(f"Every battle with text has a verdict, so {options.judge} is not asked.")
        return votes
    odds, differ = np.zeros(len(rows)), ~file.identical(rows)
    triples, device = [file.contents(row) for row in rows[differ]], pick_device(options.device)
    asked = str(options.judge), triples, options.judge_url, device, options.judge_tokens
    odds[differ] = opinions(*asked, may_call=may_call)
    return BattleVotes(file.with_verdicts(str(options.judge), rows, (np.sign(odds) + 1) / 2))


def _answers(stored: Resolved) -> Answers:
    """A battle on which reviewers are split is a close one, so it counts as a tie."""
    checks = stored.checks
    outcome = np.where(checks.answer == NO_SIDE, 0.5, checks.answer)
    outcome[~checks.checked], outcome[list(stored.split)] = np.nan, 0.5
    chance, number = np.zeros((2, len(outcome)))
    for at, one in enumerate(checks.rounds):
        drawn = one.chance > 0
        chance[drawn], number[drawn] = one.chance[drawn], at
    return Answers(outcome, chance, number)


def _pick(
    rater: Rater, ratings: Ratings, count: int, frame: np.ndarray, rng: Stream
) -> tuple[np.ndarray, np.ndarray]:
    battles, share = np.flatnonzero(frame), rater.shares(ratings, count)[frame]
    picked, chances = sample(count, share / share.sum(), rng)
    return battles[picked], chances
