"""`curves.png`: one run at a glance."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlhf_lab.core.files import write_bytes
from rlhf_lab.reports.figures import BLUE, ORANGE, RED, SKY, new_figure, png

MOST_INPUTS = 12
Rows = list[dict[str, float]]


def plot_curves(
    path: Path,
    title: str,
    score_name: str | None,
    rows: Rows,
    learned: np.ndarray,
    true: np.ndarray,
    supervised: bool,
    inputs: dict[str, float] | None = None,
) -> None:
    """Panels that do not apply to the run are left out."""
    has_labels = bool(_series(rows, "denoiser/kept")[0])
    figure, panels = new_figure(1 + bool(len(true)) + bool(inputs) + has_labels)
    figure.suptitle(title, parse_math=False)
    if score_name is None:
        panels[0].plot(*_series(rows, "algo/policy_loss"), color=BLUE)
        panels[0].set(title="Policy loss (nothing scores this run)", xlabel="logged steps read")
    else:
        _plot_score(panels[0], score_name, rows, supervised)
    panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    panels[0].xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if len(true):
        _plot_reward(panels[1], rows, learned, true)
    if inputs:
        _plot_inputs(panels[1 + bool(len(true))], inputs)
    if has_labels:
        _plot_verdicts(panels[-1], rows)
    write_bytes(path, png(figure))


def plot_tuning(path: Path, title: str, rows: Rows) -> None:
    """The same for `env=chat`."""
    figure, (score, loss, noise) = new_figure(3)
    figure.suptitle(title, parse_math=False)
    steps, scores = _series(rows, "eval/score")
    score.plot(steps, scores, "o-", color=BLUE, markersize=4, label="tuned")
    if (low := _series(rows[1:], "eval/score_low"))[0]:
        score.vlines(*low, _series(rows[1:], "eval/score_high")[1], color=BLUE, alpha=0.4)
        longer = _series(rows, "eval/longer_score")[1][-1]
        score.axhline(longer, color=ORANGE, linestyle="--", label="always the longer")
        score.legend(frameon=False)
    loss.plot(*_series(rows, "algo/loss"), color=BLUE, linewidth=1)
    for name, colour in ("estimated", BLUE), ("true", ORANGE):
        if (rates := _series(rows, f"labels/noise_rate_{name}"))[0]:
            noise.plot(*rates, "o-", color=colour, markersize=4, label=name)
            noise.legend(frameon=False)
    names = "Held-out accuracy", "Training loss", "Share of wrong labels"
    for axes, name in zip(figure.axes, names, strict=True):
        axes.set(title=name, xlabel="updates", xlim=score.get_xlim())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    noise.set_ylim(0, max(0.55, noise.get_ylim()[1]))
    write_bytes(path, png(figure))


def _series(rows: Rows, name: str) -> tuple[list[float], list[float]]:
    present = [row for row in rows if row.get(name) is not None]
    return [row["step"] for row in present], [row[name] for row in present]


def _plot_score(axes: Axes, score_name: str, rows: Rows, supervised: bool) -> None:
    axes.set_title(f"{'Held-out' if supervised else 'True'} {score_name}")
    axes.set_xlabel("epochs" if supervised else "environment steps")
    if (dev := _series(rows, "dev/score"))[0]:
        axes.plot(*dev, color=SKY, linewidth=1, label="dev")
        steps, scores = _series(rows, "eval/score")
        steps[-1] = rows[-1]["dev/best_step"]
        axes.plot(steps, scores, "o", color=BLUE, markersize=5, label="test: untrained, and kept")
    else:
        steps, returns = _series(rows, "episode/return")
        changed = np.diff(returns, prepend=np.nan) != 0  # the value stands until more episodes end
        points = np.array(steps)[changed], np.array(returns)[changed]
        if steps:
            axes.plot(*points, color=SKY, linewidth=1, label="training episodes")
        axes.plot(*_series(rows, "eval/score"), "o-", color=BLUE, markersize=4, label="evaluation")
    axes.legend(frameon=False)


def _plot_reward(axes: Axes, rows: Rows, learned: np.ndarray, true: np.ndarray) -> None:
    correlation = rows[-1].get("reward/correlation") if rows else None
    note = "" if correlation is None else f" (r = {correlation:.2f})"
    axes.scatter(true, learned, s=5, color=BLUE, alpha=0.25, linewidths=0)
    axes.set(title=f"Unlabelled steps{note}", xlabel="true reward", ylabel="learned reward")
    axes.xaxis.set_major_locator(MaxNLocator(5))


def _plot_inputs(axes: Axes, inputs: dict[str, float]) -> None:
    names = sorted(inputs, key=inputs.__getitem__)[-MOST_INPUTS:]
    shown = "" if len(names) == len(inputs) else f" (top {len(names)} of {len(inputs)})"
    axes.barh(names, [inputs[name] for name in names], color=BLUE)
    axes.set(title=f"The reward's inputs{shown}", xlabel="effect of shuffling it, in SDs")


def _plot_verdicts(axes: Axes, rows: Rows) -> None:
    fits = [row for row in rows if "denoiser/kept" in row]
    rounds, bottom = np.arange(1, len(fits) + 1), np.zeros(len(fits))
    for name, colour in ("kept", SKY), ("dropped", ORANGE), ("flipped", RED):
        counts = [row[f"denoiser/{name}"] for row in fits]
        axes.bar(rounds, counts, 0.8 if len(fits) < 40 else 1, bottom, color=colour, label=name)
        bottom += counts
    whole = all(row.get("labels/count") == seen for row, seen in zip(fits, bottom, strict=True))
    if whole and all("labels/wrong" in row for row in fits):
        right = bottom - [row["labels/wrong"] for row in fits]
        axes.plot(rounds, right, "_", color="black", markersize=9, label="truly right")
    axes.set(
        title="What the denoiser did",
        xlabel="round",
        ylabel="labels",
        ylim=(0, 1.35 * bottom.max()),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False, loc="upper left", ncols=2)
