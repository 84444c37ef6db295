"""An audit's `report.html`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from rlhf_lab.auditing import summary
from rlhf_lab.auditing.findings import Findings, majority_votes
from rlhf_lab.data.control.thumbnails import thumbnails
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.reports.figures import BLUE, RED, new_figure, png
from rlhf_lab.reports.pages import render
from rlhf_lab.votes import words
from rlhf_lab.votes.estimate import NoiseEstimate

SUSPECTS = 30
SUSPECT = 0.25  # the least p_wrong worth a look
ANNOTATORS = 40
BINS = 10
FILES = {
    "audit": "the figures on this page",
    "labels": "each row's p_wrong, the reason, and whether it was removed",
    "annotators": "each annotator's error rate, with its interval",
    "cleaned": "the input, less the rows judged wrong",
    "corrected": "the input, with those labels put right",
    "soft_labels": "each distinct item once, with the chance of each answer being the true one",
    "all_checks": "every check that stands, with who gave it. Edit a cell there to correct one",
    "to_check": "the items to check next",
    "checks": "the store of all proposals and answers. Keep it, and do not edit it",
}


def audit_page(votes: FileVotes, found: Findings) -> str:
    (vote, _), judged = majority_votes(votes), found.estimate
    ranked = np.argsort(-found.p_wrong, stable=True)[: (found.p_wrong > SUSPECT).sum()]
    # Those that the user has checked are no news. Of the others, each item's worst row.
    ranked = ranked[~judged.checks.checked[votes.item[ranked]]]
    worst = ranked[np.sort(np.unique(votes.item[ranked], return_index=True)[1])]
    annotators = [one for one in found.annotators if one["error_rate"] is not None]
    advice, command = summary.next_step(found)
    return render(
        "audit",
        name=Path(votes.file.reading.source).name,
        item=found.item,
        headline=words.headline(judged),
        basis=words.grounds(judged),
        advice=advice,
        command=command,
        training=summary.training(found),
        train_command=found.train_command,
        details={"Input": found.reading} | summary.details(found),
        files={f: FILES[stem] for f in found.files if (stem := f.partition(".")[0]) in FILES},
        plot=None if judged.disagreement is None else _plot(judged),
        annotators=sorted(annotators, key=lambda entry: -entry["error_rate"])[:ANNOTATORS],
        all_annotators=len(found.annotators),
        suspects=[
            found.rows[row] | _shown(votes, judged, row, vote[row])
            for row in worst[:SUSPECTS].tolist()
        ],
        all_suspects=len(worst),
        least=SUSPECT,
    )


def _shown(votes: FileVotes, judged: NoiseEstimate, row: int, vote: int) -> dict[str, Any]:
    file, table, item = votes.file, votes.table, votes.item[row]
    alone = (file.votes.row == row).sum() == 1
    shown: dict[str, Any] = {"annotator": file.votes.names[file.votes.annotator[vote]] * int(alone)}
    if isinstance(file, Classes):
        choices = [table.choice[vote], *np.argsort(-judged.posterior[item])]
        choices = list(dict.fromkeys(choices))[:2]
        shown |= {
            "prompt": file.texts[file.text[row]],
            "responses": [file.classes[at] for at in choices],
        }
    else:
        choices = [votes.choice_in(row, side) for side in "ab"]
        if isinstance(file, TextPreferences):
            prompt, *responses = file.row(row)
            shown |= {"prompt": prompt, "responses": responses}
        else:
            shown |= {"pictures": thumbnails(file.segments(np.array([row]))[0])}
    tally = table.tally[item, choices].astype(int).tolist()
    return shown | {"votes": tally, "winner": choices.index(table.choice[vote])}


def _plot(judged: NoiseEstimate) -> bytes:
    figure, (left, right) = new_figure(2)
    counted = judged.votes.counted
    chances = judged.predicted[counted.item]
    seen = np.ptp(chances, axis=1) > 0
    disputed = (chances.argmax(1) != counted.choice)[seen]
    by_doubt = np.argsort(-np.sort(chances[seen], 1)[:, :-1].sum(1))
    groups = np.array_split(disputed[by_doubt], min(BINS, len(disputed)))
    left.plot(range(1, len(groups) + 1), [group.mean() for group in groups], "o-", color=BLUE)
    left.axhline(judged.rate or 0, color=RED, linestyle="--", label="estimated noise rate")
    left.set(xlabel="tenths of the votes, from where the model is least sure", ylim=(0, None))
    left.set(title="Votes that the model disagrees with", xticks=range(1, len(groups) + 1))
    left.yaxis.set_major_formatter(PercentFormatter(1, 0))
    left.legend(frameon=False)
    right.hist(judged.p_wrong[~np.isnan(judged.p_wrong)], 20, range=(0, 1), color=BLUE, log=True)
    right.set(title="Votes by their chance of being wrong", xlabel="p_wrong", ylabel="votes")
    right.set_ylim(bottom=0.7)  # on a log scale, so that a single vote shows
    return png(figure)
