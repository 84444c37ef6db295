"""A ranking's `report.html`."""

from matplotlib.ticker import MaxNLocator

from rlhf_lab.ranking import summary
from rlhf_lab.ranking.result import Ranking
from rlhf_lab.reports.pages import render

COMPARED = 10  # models in the table of win rates


def ranking_page(found: Ranking, name: str) -> str:
    moved = found.basis != "judges" and bool(found.judges)
    marks = "low", "high", *["judges_rating"] * moved
    points = [line[mark] for line in found.table for mark in marks if line[mark] is not None]
    ticks = MaxNLocator(5, integer=True).tick_values(min(points, default=0), max(points, default=1))
    best = [line["model"] for line in found.table[:COMPARED] if line["rating"] is not None]
    advice, command = summary.next_step(found)
    return render(
        "ranking",
        name=name,
        found=found,
        headline=summary.headline(found),
        grounds=summary.grounds(found),
        advice=advice,
        command=command,
        moved=moved,
        rank_range=summary.rank_range,
        ticks=ticks if points else [],
        place=lambda rating: f"{(rating - ticks[0]) / (ticks[-1] - ticks[0]):.2%}",
        win_rates={model: [found.win_rate(model, rival) for rival in best] for model in best},
        judges={judge["judge"]: summary.about(judge, found) for judge in found.judges},
    )
