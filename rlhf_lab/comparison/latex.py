"""The scores as a LaTeX table, for booktabs."""

import math
from collections.abc import Mapping

from rlhf_lab.comparison.drawing import MOST_ROWS
from rlhf_lab.comparison.statistics import Estimate, Spread
from rlhf_lab.comparison.study import Level, Study
from rlhf_lab.comparison.swept import RATE

ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def table(study: Study, means: bool = False) -> str:
    """Methods against tasks and noise levels. Whichever there are more of runs down the page.

    A cell has the IQM with its interval or, with `means`, the mean ± the standard deviation.
    """
    methods = [method for method in study.methods if method in study.best(MOST_ROWS)]
    rows = [["", *(method.name.translate(ESCAPES) for method in methods)]]
    strata = dict.fromkeys(place[:2] for place, s in study.settings.items() if s.score)
    for task, noise in strata:
        settings = {m: study.settings.get((task, noise, m)) for m in methods}
        level = f"noise {noise.name}" if study.noise_keys == [RATE] else noise.name
        name = ", ".join(filter(None, [task.name * (len(study.tasks) > 1 or not level), level]))
        scores = {m: (s.spread if means else s.score) if s else None for m, s in settings.items()}
        rows.append([name.translate(ESCAPES), *_cells(study, scores)])
    if len(strata) > 1 and study.overall:
        name = "All, normalised" if study.normalised else "All"
        pooled = {m: study.spread(m) if means else study.overall[m] for m in methods}
        rows.append([name, *_cells(study, pooled)])
    if len(methods) >= len(rows):
        rows = [list(column) for column in zip(*rows, strict=True)]
    head, *body = (f"    {' & '.join(row)} \\\\" for row in rows)
    lines = [
        r"\begin{table}",
        r"  \centering\small",
        f"  \\caption{{{_caption(study, means)}}}\\smallskip",
    ]
    lines += [f"  \\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"    \toprule", head]
    lines += [r"    \midrule", *body, r"    \bottomrule", r"  \end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _cells(study: Study, scores: Mapping[Level, Estimate | Spread | None]) -> list[str]:
    known = {m: s.mean if isinstance(s, Spread) else s.value for m, s in scores.items() if s}
    largest = max(map(abs, known.values()), default=0)
    digits = max(0, 2 - max(0, math.floor(math.log10(largest or 1))))  # three, for the largest
    rivals = [round(value, digits) for m, value in known.items() if m not in study.references]
    cells = dict.fromkeys(scores, "--")
    for method, exact in known.items():
        value, score = f"{exact:.{digits}f}", scores[method]
        best = len(rivals) > 1 and method not in study.references and float(value) == max(rivals)
        cells[method] = f"$\\mathbf{{{value}}}$" if best else f"${value}$"
        if isinstance(score, Estimate) and score.interval:
            ends = ", ".join(f"{end:.{digits}f}" for end in score.interval)
            cells[method] += f" {{\\scriptsize $({ends})$}}"
        elif isinstance(score, Spread) and score.sd is not None:
            cells[method] += f" {{\\scriptsize $\\pm {score.sd:.{digits}f}$}}"
    return [*cells.values()]


def _caption(study: Study, means: bool) -> str:
    seeds = sorted({len(s.measured(study.metric)) for s in study.settings.values() if s.score})
    count = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"{seeds[0]}"
    task, *others = study.tasks
    what = study.metric_name if others else f"{study.score_name(task)} on {task.name}"
    what = what.translate(ESCAPES)
    text = rf"Interquartile mean of the {what} over {count} seeds, with 95\% bootstrap intervals."
    if means:
        text = f"Mean $\\pm$ standard deviation of the {what} over {count} seeds."
    if seeds == [1]:
        text = f"The {what}, from one seed."
    if len(study.contenders) > 1:
        among = " among methods that use labels" if study.references else ""
        text += f" Bold marks the highest value{among}, not a significant lead."
    if len(study.scored) > MOST_ROWS:
        text += f" These are the best {MOST_ROWS} of {len(study.scored)} settings."
    return text
