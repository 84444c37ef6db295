"""What a person sees while a run trains."""

import logging
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, Progress, TextColumn

from rlhf_lab.core.terminal import say
from rlhf_lab.engine.folder import Result

if TYPE_CHECKING:
    from rlhf_lab.core.clock import Clock

log = logging.getLogger("rlhf_lab")


class _Terminal(logging.Handler):
    source = ""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"Warning{self.source}: " if record.levelno == logging.WARNING else ""
        # `say` finds the current stream, which the progress bar replaces while it is shown.
        with suppress(OSError):  # a closed pipe must not end the run
            say(prefix + record.getMessage())


@contextmanager
def messages(file: Path | None = None, quiet: bool = False) -> Iterator[None]:
    """Send the package's messages to the terminal, and with tracebacks to a file.

    `quiet` is for a run that shares the terminal: it shows only warnings, under its folder's name.
    """
    terminal = _Terminal(logging.WARNING if quiet else logging.INFO)
    terminal.source = f" from run {file.parent.name}" if quiet and file else ""
    handlers: list[logging.Handler] = [terminal]
    if file is not None:
        handlers.append(logging.FileHandler(file, "a", "utf-8", delay=True))
        handlers[1].setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level, propagate = log.level, log.propagate
    log.setLevel(logging.DEBUG)
    log.propagate = False
    for handler in handlers:
        log.addHandler(handler)
    try:
        yield
    finally:
        for handler in handlers:
            log.removeHandler(handler)
            with suppress(OSError):
                handler.close()
        log.setLevel(level)
        log.propagate = propagate


class ProgressReport:
    """A bar in a terminal; elsewhere, a plain line at each tenth of the run."""

    def __init__(self, clock: "Clock", quiet: bool = False) -> None:
        self.clock = clock
        self.first_step, self.started = clock.step, time.monotonic()
        self.shown: dict[str, float] = {}
        columns = BarColumn(bar_width=20), TextColumn("{task.description}")
        drawn = sys.stdout.isatty() and not quiet
        self.bar = Progress(*columns, transient=True) if drawn else None
        if self.bar is not None:
            self.task = self.bar.add_task("starting", total=clock.total, completed=clock.step)

    def __enter__(self) -> "ProgressReport":
        if self.bar is not None:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.stop()

    def update(self, row: dict[str, float]) -> None:
        self.shown |= row
        if self.bar is not None:
            self.bar.update(self.task, completed=self.clock.step, description=self._describe())
        elif self.clock.passed(10):
            log.info(self._describe())

    def _describe(self) -> str:
        step, total = self.clock.step, self.clock.total
        pace = (time.monotonic() - self.started) / max(step - self.first_step, 1)
        left = timedelta(seconds=round(pace * max(total - step, 0)))
        text = f"{step:,}/{total:,} steps, {left} left"
        if "dev/score" in self.shown:
            text += f", dev score {number(self.shown['dev/score'])}"
        elif "eval/score" in self.shown:
            text += f", score {number(self.shown['eval/score'])}"
        if "labels/count" in self.shown:
            text += f", {self.shown['labels/count']:,} labels"
        return text


def number(score: float) -> str:
    return f"{score:.3f}" if abs(score) < 10 else f"{score:,.1f}"


def tuning_findings(result: dict[str, Any]) -> dict[str, str]:
    """Whether a chat run helped, in words, by label. A result of release 0.2 has no intervals."""

    def share(name: str) -> str:
        ends = result.get(f"{name}_interval")
        return f"{result[name]:.0%}" + (f" ({ends[0]:.0%} to {ends[1]:.0%})" if ends else "")

    found = {}
    for prefix, kind in ("", "votes"), ("check_", "checks"):
        if count := result.get(f"held_out_{kind}"):
            text = f"agrees with {share(f'{prefix}score')} of {count:,} held-out {kind}. "
            text += f"Always picking the longer: {share(f'{prefix}longer_score')}."
            if result[f"{prefix}likelihood_score"] is not None:
                text += f" Picking the likelier: {share(f'{prefix}likelihood_score')} tuned, "
                text += f"{share(f'{prefix}base_score')} by the base model."
            elif result[f"{prefix}base_score"] is not None:
                text += f" Before training: {share(f'{prefix}base_score')}."
            found[kind.capitalize()] = text
    if result.get("kl") is not None:
        found["Replies"] = (
            f"{result['length']:.0f} tokens long ({result['base_length']:.0f} before), "
            f"KL {result['kl']:z.2f} from the base model"
        )
    if result.get("win_rate") is not None:
        found["Judge"] = f"{share('win_rate')} wins against the base model"
        if result.get("length_controlled_win_rate") is not None:
            found["Judge"] += f", and {share('length_controlled_win_rate')} at equal length"
        found["Judge"] += f". It agrees with {share('judge_accuracy')} of held-out votes."
    return found


def summary(result: Result) -> str:
    task = f" of {result.env_id}" if result.env_id else ""
    lines = [
        f"Finished {result.steps:,} steps{task} in {result.seconds:,.0f} s on {result.device}."
    ]
    if result.score is not None:
        lines.append(
            f"  Score   {number(result.score)} ({result.score_name}; "
            f"{number(result.initial_score)} before training)"
        )
    if result.success_rate is not None:
        lines.append(f"  Success {result.success_rate:.0%} of episodes")
    if result.labels is not None:
        parts = [f"{result.labels:,} used"]
        if result.checks:
            parts.append(f"{result.checks:,} of them checks")
        if result.ties:
            parts.append(f"{result.ties:,} ties")
        if result.noise_rate_true is not None:
            parts.append(f"{result.noise_rate_true:.1%} were wrong")
        if result.noise_auroc is not None:
            parts.append(f"AUROC for finding them {result.noise_auroc:.3f}")
        lines.append(f"  Labels  {', '.join(parts)}")
    if result.verdicts:
        counts = (f"{count:,} {name}" for name, count in result.verdicts.items())
        lines.append(f"  Filter  {', '.join(counts)} in the last round")
    if result.noise_summary:
        lines += textwrap.wrap(
            result.noise_summary, 100, initial_indent="  Noise   ", subsequent_indent=" " * 10
        )
    if result.reward_correlation is not None:
        ranks = result.reward_rank_correlation
        lines.append(
            f"  Reward  correlation {result.reward_correlation:.3f} with the true reward"
            + ("" if ranks is None else f", {ranks:.3f} by rank")
        )
    for label, text in tuning_findings(result).items():
        lines += textwrap.wrap(text, 100, initial_indent=f"  {label:8}", subsequent_indent=" " * 10)
    warnings = [f"Warning: {warning}" for warning in result.warnings]
    warnings += [f"To confirm: {result.confirm}"] if result.confirm else []
    return "\n".join([*lines, f"  Files   {result.folder}", *warnings])
