"""A training set as TRL takes it, from one in another layout or with an audit's checks."""

from typing import Any, cast

import numpy as np
from datasets import Dataset

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.checks.gathering import with_checks
from rlhf_lab.data.file_votes import ranked_record
from rlhf_lab.data.preferences.base import Preferences, TextPreferences
from rlhf_lab.votes.checks import Checks
from rlhf_lab.votes.table import VoteTable


def as_ranked(dataset: Dataset) -> Dataset:
    """From two responses and a winner. A row with no answer becomes a tie."""
    file = _one_vote_a_row(dataset)
    votes = file.votes
    return Dataset.from_list(
        [
            ranked_record(file, row, label)
            | {"annotator": votes.names[votes.annotator[row]], "checked": bool(votes.checked[row])}
            for row, label in enumerate(np.nan_to_num(votes.label, nan=0.5).tolist())
        ]
    )


def with_checked_rows(dataset: Dataset, checked: Any) -> tuple[Dataset, tuple[Checks, VoteTable]]:
    """Each check is a copy of its pair's row, after the others, with its answer as `soft_label`."""
    file, audit = with_checks(_one_vote_a_row(dataset), checked)
    stale = {"soft_label", "tie", "checked"} & {*dataset.column_names}
    rows = dataset.remove_columns([*stale]).select(file.votes.row)
    rows = rows.add_column("soft_label", (1 - file.votes.label).tolist())
    return rows.add_column("checked", file.votes.checked.tolist()), audit


def _one_vote_a_row(dataset: Dataset) -> TextPreferences:
    file = Preferences.load(dataset)
    if not len(file.votes.row) == len(file) == len(dataset):
        raise LabError("Give each vote a row of its own, with prompt, chosen and rejected.")
    return cast(TextPreferences, file)
