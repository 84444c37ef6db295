"""A training set as TRL takes it, from another layout, or with checks and outside opinions."""

from typing import Any, NamedTuple, cast

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from datasets import Dataset

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.checks.gathering import with_checks
from rlhf_lab.data.file_votes import ranked_record
from rlhf_lab.data.mapping import Arguments
from rlhf_lab.data.opinions import Opinions
from rlhf_lab.data.preferences.base import Preferences, TextPreferences
from rlhf_lab.integrations.trl.columns import sequences, side_columns
from rlhf_lab.votes.checks import Checks
from rlhf_lab.votes.table import VoteTable


class Prepared(NamedTuple):
    rows: Dataset
    audit: tuple[Checks, VoteTable] | None = None  # as `Adaptive` takes it


def prepared(dataset: Dataset, checked: Any = None, opinions: Opinions | None = None) -> Prepared:
    """With `chosen` and `rejected`, a column for each opinion, and a row for each check.

    Of two responses and a winner, a row with no answer becomes a tie. A check is a copy of its
    pair's row, after the others, with its answer as `soft_label`.
    """
    ranked = bool({"chosen", "chosen_ids"} & {*dataset.column_names})
    if ranked and checked is None and not opinions:
        return Prepared(dataset)
    file, audit = _one_vote_a_row(dataset), None
    if checked is not None:
        file, audit = with_checks(file, checked)
    votes, labels = file.votes, np.nan_to_num(file.votes.label, nan=0.5)
    margins = _outside_margins(dataset, file, opinions) if opinions else {}
    columns: dict[str, list[Any]] = {}
    if not ranked:
        given = zip(votes.row.tolist(), labels.tolist(), strict=True)
        dataset = Dataset.from_list([ranked_record(file, *vote) for vote in given])
        annotators = [votes.names[at] for at in votes.annotator]
        columns = {"annotator": annotators, "checked": votes.checked.tolist()}
    elif audit:
        stale = {"soft_label", "tie", "checked"} & {*dataset.column_names}
        dataset = dataset.remove_columns([*stale]).select(votes.row)
        columns = {"soft_label": (1 - votes.label).tolist(), "checked": votes.checked.tolist()}
    columns |= side_columns(file, margins, votes.row, (labels > 0.5) & (not ranked))
    for column in columns.items():
        dataset = dataset.add_column(*column)
    return Prepared(dataset, audit)


def distinguishable(dataset: Dataset, max_length: int | None, keep_end: bool) -> list[int]:
    """The rows whose two responses still differ once they are cut."""
    cut = slice(-max_length, None) if keep_end and max_length else slice(max_length)
    return [row for row, (a, b) in enumerate(sequences(dataset)) if a[cut] != b[cut]]


def _outside_margins(dataset: Dataset, file: Preferences, opinions: Opinions) -> Any:
    """Only the main process asks a judge."""
    state, found = PartialState(), None
    if state.is_main_process:
        with torch.random.fork_rng([]):  # the processes' random streams must stay in step
            found = opinions.by_row(dataset, file, Arguments(), state.device)
    return broadcast_object_list([found])[0]


def _one_vote_a_row(dataset: Dataset) -> TextPreferences:
    file = Preferences.load(dataset)
    if not len(file.votes.row) == len(file) == len(dataset):
        raise LabError("Give each vote a row of its own, with prompt, chosen and rejected.")
    return cast(TextPreferences, file)
