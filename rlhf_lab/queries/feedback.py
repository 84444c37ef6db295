"""When to ask for labels, how many, and about what."""

import logging
import math
from typing import ClassVar, Literal

import torch
from torch import Tensor

from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError, check_shape
from rlhf_lab.core.parts import Annotator, Needs
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Fraction, Natural
from rlhf_lab.core.spec import COMPARABLE, Spec
from rlhf_lab.nets.ensemble import Ensemble
from rlhf_lab.queries.endings import CANDIDATES, ending_pairs, ending_share, pick_endings
from rlhf_lab.queries.samplers import QuerySampler, Uniform
from rlhf_lab.queries.source import LabelSource

log = logging.getLogger(__name__)

PICTURE_BYTES = 2**30  # the most that pictures kept only for queries may take up
PROBING_SHARE = 0.1  # of a round, while every label is a tie. The rest is kept for later rounds


class Feedback(LabelSource):
    """Spends a budget of questions in rounds, as B-Pref does (Lee et al., 2021).

    Args:
        annotator: Answers them.
        budget: Pairs to ask about, never exceeded. None: all that a file has.
        schedule: Whether rounds stay the same size, shrink or grow.
        sampler: Picks the pairs. None: at random.
        spread: With `every=None`, the share of the run that the rounds are spread over.
        ending_steps: The length of the segments in pairs that are asked about an ending. An
            ending can be weighed only against this many steps of going on.
    """

    needs: ClassVar[Needs] = {
        COMPARABLE: "Preferences are between two: set env.group to 2 or more."
    }
    saved = ("asked", "next_round", "sampler")
    warned = False

    def __init__(
        self,
        spec: Spec,
        annotator: Annotator,
        rng: Stream,
        budget: Count | None = 1000,
        rounds: Count = 10,
        every: Count | None = None,
        wait_steps: Natural = 1000,
        schedule: Literal["constant", "decay", "increase"] = "constant",
        sampler: QuerySampler | None = None,
        candidates: Count = 10,
        history: Count = 1_000_000,
        spread: Fraction = 0.5,
        ending_steps: Count = 50,
    ) -> None:
        super().__init__(annotator, rng)
        if budget is None and annotator.takes_questions:
            raise LabError("labels.budget needs a number, unless the labels come from a file.")
        self.budget = annotator.budget = budget
        self.rounds, self.every, self.spread = rounds, every, spread
        self.schedule, self.sampler, self.candidates = schedule, sampler or Uniform(), candidates
        self.random = self.sampler.random
        self.asks_hard_pairs = self.sampler.picks_hard_pairs and not self.random
        self.idle_settings: tuple[str, ...] = ("candidates",) if self.random else ()
        self.idle_settings += ("spread",) if every else ()
        self.wait_steps = wait_steps
        if not annotator.takes_questions:
            self.idle_settings = ("every", "spread", "schedule", "candidates")
            self.sampler.idle_settings = ("sampler",)
        self.length, self.group = spec.segment_steps, spec.group
        self.history = history
        self.ending_steps = max(self.length, min(ending_steps, spec.episode_steps))
        if spec.pixels:
            self.ending_steps = self.length  # longer ones would take too much memory
            self.idle_settings += ("ending_steps",)
            stored = spec.obs_shape[1:] if spec.stacked_frames else (2, *spec.obs_shape)
            self.history = min(history, PICTURE_BYTES // math.prod(stored))
        self.asked = 0
        self.next_round: int | None = None  # the step at which it is due

    def ask(self, replay: ReplayBuffer, net: Ensemble, clock: Clock) -> None:
        """The first call starts the rounds."""
        spent = self.asked == self.budget if self.annotator.takes_questions else len(self.store)
        if spent or clock.step < (self.next_round or self.first_step(clock)):
            return
        starts, ends = replay.starts_and_endings(self.length, self.history)
        if self.group > 1:  # only whole groups
            members = torch.bincount(starts // self.group)
            starts = starts[members[starts // self.group] == self.group]
        if len(starts) < 2:
            if clock.step >= self.history and not self.warned:
                self.warned = True
                log.warning(
                    f"labels.history={self.history} holds no two segments to compare, so no "
                    f"labels are asked for. A segment takes {self.length} steps of each env."
                )
            return
        if not self.annotator.takes_questions:
            self.recall()
            return
        count = self._count_due(clock)
        endings, parts = net.endings and bool(ends.any()), []
        if endings:
            parts.append(self._about_endings(count, replay, net))
            count -= len(parts[0])
            starts = starts[~ends] if (~ends).sum() > 1 else starts
        elif net.endings and self.store.only_ties() and not self._last_round(clock):
            count = min(count, max(self.annotator.batch, math.ceil(PROBING_SHARE * count)))
        if count:
            parts.append(self._pick(count, replay, starts, net, endings))
        if len(pairs := Segments.join(parts)):
            self.annotator.ask(pairs)
            self.asked += len(pairs)

    def train_sets(self, fresh: bool) -> list[Labels]:
        """Labels that come all at once are still fitted in so many rounds."""
        return super().train_sets(fresh) * (1 if self.annotator.takes_questions else self.rounds)

    def first_step(self, clock: Clock) -> int:
        """Any sooner, a round would be spent on a handful of steps."""
        return min(self.wait_steps, clock.total // 10)

    def _about_endings(self, count: int, replay: ReplayBuffer, net: Ensemble) -> Segments:
        """Their share of a round of `count` pairs."""
        count = math.ceil(ending_share(self.store.all() if len(self.store) else None) * count)
        lengths = self.length, self.ending_steps
        drawn = ending_pairs(replay, CANDIDATES * count, lengths, self.history, self.rng)
        drawn = self.annotator.worth_asking(drawn)
        return pick_endings(count, drawn, net) if len(self.store) else drawn[:count]

    def _pick(
        self, count: int, replay: ReplayBuffer, starts: Tensor, net: Ensemble, endings: bool
    ) -> Segments:
        """Up to `count` pairs, by the sampler."""
        uniform = self.random or not len(self.store)
        drawn = count if uniform else count * self.candidates
        for size in drawn, 2 * drawn, 8 * drawn:  # more only if the annotator turns some down
            firsts = starts[self._draw_pairs(len(starts), size)]
            pairs = self.annotator.worth_asking(replay.segments(firsts, self.length, endings))
            if len(pairs := pairs[:drawn]) >= count:
                break
        if uniform or not (count := min(count, len(pairs))):
            return pairs
        picked = self.sampler.select(count, pairs, self.store.all().items.first(self.length), net)
        rows = torch.as_tensor(picked, device=starts.device)
        check_shape(self.sampler, "select", rows, (count,), "the rows of `count` candidates")
        return pairs[rows]

    def _draw_pairs(self, size: int, count: int) -> Tensor:
        """[count, 2] different rows out of `size`, from one group where steps come in groups."""
        first = self.rng.integers(size, count, 1)
        among = self.group if self.group > 1 else size
        second = (first + 1 + self.rng.integers(among - 1, count, 1)) % among
        return torch.cat([first, first - first % among + second], 1)

    def _count_due(self, clock: Clock) -> int:
        """An iteration longer than the gap between rounds asks for all the rounds it spans.

        Later rounds are brought forward to fill the annotator's batch.
        """
        assert self.budget is not None
        every = self.every or max(1, int(self.spread * clock.total) // self.rounds)
        # A run that is resumed with a larger budget does not ask for the rounds it went without.
        due = clock.step if self.next_round is None else max(self.next_round, clock.previous + 1)
        count = 0
        while due <= clock.step or 0 < count < self.annotator.batch:
            count += round_size(
                math.ceil(self.budget / self.rounds), self.schedule, due, clock.total
            )
            due += every
        self.next_round = due
        remaining = self.budget - self.asked
        # Rounds that are spread over the run for the user must not leave any of the budget over.
        return remaining if self._last_round(clock) else min(count, remaining)

    def _last_round(self, clock: Clock) -> bool:
        return self.every is None and ((self.next_round or 0) >= clock.total or clock.done)


def round_size(base: int, schedule: str, step: int, total: int) -> int:
    """B-Pref's schedules."""
    left = max(total - step, 0)
    sizes = {
        "constant": base,
        "decay": base * left // total,
        "increase": base * total // (left + 1),
    }
    return max(1, sizes[schedule])
