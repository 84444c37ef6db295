"""Time in a run, counted in environment steps."""

from rlhf_lab.core.state import Stateful


class Clock(Stateful):
    saved = ("step", "previous")

    def __init__(self, total: int) -> None:
        self.total = total
        self.step = self.previous = 0

    @property
    def done(self) -> bool:
        return self.step >= self.total

    @property
    def progress(self) -> float:
        """The share of the run that lay before this iteration."""
        return self.previous / self.total

    def advance(self, steps: int) -> None:
        self.previous, self.step = self.step, self.step + steps

    def passed(self, times: int) -> bool:
        """True in the iterations that end one of `times` equal stretches of the run."""
        return self.step * times // self.total > self.previous * times // self.total
