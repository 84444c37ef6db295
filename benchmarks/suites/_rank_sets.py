"""Battles for the benchmark of `rank`, each with a checker's vote and the true ratings."""

import json
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from benchmarks.suites._audit_sets import DATA
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.battles import BattleVotes, read_battles
from rlhf_lab.data.mapping import BattleArguments
from rlhf_lab.ranking.bradley_terry import ELO, Schedule, fit
from rlhf_lab.ranking.panel import Panel, panel_of
from rlhf_lab.ranking.ratings import Answers, Rater, Ratings
from rlhf_lab.votes.proposals import sample

OPUS, GPT_35, GPT_4 = range(3)  # the Arena's judges, in the order of their names
FAVOUR = 100 / ELO


@dataclass(frozen=True)
class Contest:
    panel: Panel
    people: np.ndarray  # [battles]: b's share of the win
    known: np.ndarray | None = None  # the true ratings, where they are not those of `people`

    @cached_property
    def truth(self) -> np.ndarray:
        own = fit(self.panel.schedule.wins(self.people)).ratings
        return own if self.known is None else self.known

    @cached_property
    def rater(self) -> Rater:
        return Rater(self.panel)

    @cached_property
    def unchecked(self) -> Ratings:
        return self.rater.given()

    def proposed(self, count: int, seed: int) -> Answers:
        """One round of `--propose`, answered by the people."""
        drawn, chances = sample(count, self.rater.shares(self.unchecked, count), Stream(seed))
        return self._answers(drawn, chances * count)

    def random(self, count: int, seed: int) -> Answers:
        """The user's own picks."""
        return self._answers(np.random.default_rng(seed).permutation(len(self.people))[:count], 0)

    def _answers(self, drawn: np.ndarray, chances: np.ndarray | float) -> Answers:
        outcome, chance = self.people + np.nan, 0 * self.people
        outcome[drawn], chance[drawn] = self.people[drawn], chances
        return Answers(outcome, chance, 0 * chance)


@cache
def arena() -> Contest:
    votes = BattleVotes(read_battles(DATA / "arena/votes.jsonl.gz", BattleArguments()))
    people = pd.read_csv(DATA / "arena/truth.csv").winner.map({"a": 0, "tie": 0.5, "b": 1})
    return _contest(votes, people.to_numpy())


@cache
def pandalm() -> Contest:
    """GPT-3.5's verdicts on five models, and the mean of three people's."""
    pairs, verdicts = (
        json.loads((DATA / "pandalm" / name).read_text())
        for name in ("testset-v1.json", "gpt-3.5-turbo-testset-v1.json")
    )
    said = {one["idx"]: one["gpt_result"] for one in verdicts}
    rows = [
        dict(zip(["model_a", "model_b"], one["cmp_key"].split("_"), strict=True))
        | {name: one[name] for name in ("instruction", "input", "response1", "response2")}
        | {"winner": said[one["idx"]]}
        for one in pairs
    ]
    people = [[(0.5, 0, 1)[one[f"annotator{at}"]] for at in "123"] for one in pairs]
    votes = BattleVotes(read_battles(rows, BattleArguments(skip="garbage")))
    return _contest(votes, np.median(people, 1))


def _contest(votes: BattleVotes, by_row: np.ndarray) -> Contest:
    return Contest(panel_of(votes)[0], np.where(votes.mirrored, 1 - by_row, by_row)[votes.rows])


@cache
def alone(judge: int) -> Contest:
    return replace(arena(), panel=arena().panel.subset(judges=[judge]))


@cache
def planted(model: int, only: bool) -> Contest:
    """GPT-4 gives this model so many more wins that its rating by GPT-4 rises by 100 points."""
    contest, judge = (alone(GPT_4), 0) if only else (arena(), GPT_4)
    schedule, verdict = contest.panel.schedule, contest.panel.verdict.copy()
    side = 1.0 * (schedule.b == model) - (schedule.a == model)
    own, luck = verdict[judge].copy(), np.random.default_rng(model).random(len(side))

    def favouring(share: float) -> np.ndarray:
        return np.where((side != 0) & (luck < share), side > 0, own)

    def rating(share: float) -> float:
        return fit(schedule.wins(favouring(share))).ratings[model]

    goal = rating(0) + FAVOUR
    verdict[judge] = favouring(brentq(lambda share: rating(share) - goal, 0, 0.9, xtol=1e-3))
    return replace(contest, panel=replace(contest.panel, verdict=verdict))


@cache
def two(place: int) -> Contest:
    """The battles of the pair that met most often, or next most often, and so on."""
    panel, schedule = arena().panel, arena().panel.schedule
    met = np.triu((totals := schedule.totals(np.ones(len(schedule)))) + totals.T)
    pair = np.unravel_index(np.argsort(-met, axis=None, stable=True)[place], met.shape)
    own = np.isin(schedule.a, pair) & np.isin(schedule.b, pair)
    a = 1 * (schedule.a[own] == pair[1])
    schedule = Schedule(a, 1 - a, schedule.prompt[own], 2)
    return Contest(replace(panel.subset(battles=own), schedule=schedule), arena().people[own])


def simulated(models: int, battles: int, prompts: int, seed: int) -> Contest:
    """A response's worth is its model's, plus its luck on that prompt. The people and each of three
    judges see it through their own taste for that response and their own noise, and call close
    battles a tie. Each judge has a bias for each model, half of it shared with the other judges.
    """
    rng = np.random.default_rng([seed, 1])
    worth, a = rng.normal(0, 0.7, models), np.arange(battles) % models
    b, prompt = (a + rng.integers(1, models, battles)) % models, rng.permutation(battles) % prompts
    luck = rng.normal(0, 0.9, (prompts, models))

    def votes(bias: np.ndarray, noise: float, first: float) -> np.ndarray:
        seen = worth + bias + luck + rng.normal(0, 0.5, luck.shape)
        gap = seen[prompt, b] - seen[prompt, a] + rng.normal(-first, noise, battles)
        return np.where(np.abs(gap) < 0.5, 0.5, gap > 0)

    biases = rng.normal(0, 0.17, (3, models)) + rng.normal(0, 0.17, models)
    said = np.array([votes(*own) for own in zip(biases, (0.5, 1, 2), (0, 0.3, 1), strict=True)])
    schedule = Schedule(a, b, prompt, models)
    gaps, sd = (worth[:, None] - worth), np.sqrt(2 * 0.9**2 + 2 * 0.5**2 + 1)
    truth = fit((ndtr((gaps - 0.5) / sd) + ndtr((gaps + 0.5) / sd)) / 2).ratings
    panel = Panel(schedule, said, -np.ones((3, battles)), np.zeros(battles), 1 - said)
    return Contest(panel, votes(0 * worth, 1, 0), truth)
