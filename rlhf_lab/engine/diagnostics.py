"""Whether a run has failed. Each sign of that is a sentence."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch

from rlhf_lab.core.records import Labels
from rlhf_lab.engine.evaluation import NO_SAMPLE, RewardSample, learned_rise
from rlhf_lab.engine.job import Job
from rlhf_lab.engine.online import OnlineLoop
from rlhf_lab.rewards.trainer import VERDICTS
from rlhf_lab.tracking.metrics import Row
from rlhf_lab.votes.assessment import Assessment

ENOUGH_LABELS = 200  # to tell agreement from chance
NEAR_CHANCE = 0.9  # of the error rate of guessing
MOSTLY_TIES = 0.8
STRETCHES = 10  # of a run, in which to compare the learned and the true reward
TREND = 0.25  # the change in a stretch's mean reward that counts, in standard deviations
POOR, GOOD = 0.5, 0.85  # correlations of the learned with the true reward
SELDOM, SOLVED = 0.2, 0.9  # success rates
NEAR_BEST = 0.8  # of the way from the untrained score to an episode of the best step seen
MISSED, OVERFIT = 1 / 3, 0.2  # the share of new labels mispredicted, and its excess over old ones'
SOME_NOISE, FEW_LABELS = 0.1, 10  # a share and a number of labels that a filter should notice


class Evidence:
    """What a finished run shows. A figure is None where it needs a truth that the run lacks."""

    def __init__(self, job: Job, rows: list[Row], final: Row, assessed: Assessment | None) -> None:
        self.job, self.rows, self.final, self.assessed = job, rows, final, assessed
        self.labels, self.wrong = job.labels(), job.ground_truth.wrong()
        self.noise_rate = final.get("labels/noise_rate_true")
        kinds = "reward/correlation", "reward/rank_correlation"
        self.correlation = max((final[kind] for kind in kinds if kind in final), default=None)
        self.fits = [row for row in rows if VERDICTS[0] in row]
        learning = isinstance(job, OnlineLoop) and self.labels is not None
        self.sample = (
            job.sample_rewards() if isinstance(job, OnlineLoop) and learning else NO_SAMPLE
        )
        self.acts = learning and not job.env.spec.offline
        # A task for people to judge may pay nothing at all.
        unpaid = self.acts and self.wrong is None and not self.sample.true.any()
        unpaid &= not final.get("eval/score") and "eval/success_rate" not in final
        self.scored = "eval/score" in final and "eval/score" in [*rows, {}][0] and not unpaid

    @cached_property
    def signs(self) -> dict[str, str]:
        """Of failure, by kind."""
        found: dict[str, Iterator[str]] = {}
        success = self.final.get("eval/success_rate")
        trusted = (self.correlation or 0) >= GOOD or (success or 0) >= SOLVED
        if self.labels is not None and self.assessed is not None and not trusted:
            found["ties"] = mostly_ties(self.labels)
            if self.noise_rate is None or near_chance(self.noise_rate, self.labels):
                found["coin tosses"] = coin_tosses(self.labels, self.rows, self.assessed)
            found["poor reward"] = self._poor_reward(self.labels)
            if self.wrong is None and self.correlation is None:
                found["memorised"] = memorised(self.rows, self.assessed)
        elif self.job.learner is not None and self.labels is None:
            found["no labels"] = iter(["The run ended before it had any labels."])
        if self.scored:
            found["no gain"] = no_gain(self.rows[0], self.final, self.job.settings.eval.episodes)
        elif self.acts:
            found["strayed"], found["no gain"] = self._strayed(), self._no_learned_gain()
        if self.acts:
            found["exploited"] = exploited(self.sample)
        signs = {kind: sentence for kind, sentences in found.items() for sentence in sentences}
        # A shaped reward pays for coming close, so the score can rise while the task goes undone.
        if not signs and success is not None and success < SELDOM:
            return {"no success": f"The policy succeeds in {success:.0%} of episodes."}
        return signs

    @cached_property
    def rise(self) -> float | None:
        """Of the final learned reward, from the run's first stretch to its last, in SDs."""
        job = self.job
        if not (self.acts and isinstance(job, OnlineLoop) and job.learner is not None):
            return None
        count = job.replay.ids(len(job.replay)).numel() // STRETCHES
        return learned_rise(job.learner.net, job.replay, count) if count >= 10 else None

    def verdicts(self) -> dict[str, int] | None:
        """How many labels a denoiser that filters kept, dropped and flipped in the last round."""
        if self.job.learner is None or not self.job.learner.trainer.denoiser.filters:
            return None
        last = self.fits[-1] if self.fits else {}
        return {name.partition("/")[2]: int(last[name]) for name in VERDICTS if last} or None

    def idle_parts(self) -> Iterator[str]:
        """What the user asked for and did not get. That need not make a run fail."""
        if self.labels is None or self.assessed is None:
            return
        if (
            noise := self.job.settings.choices["noise_model"]
        ) != "none" and self.labels.vetted.all():
            yield (
                f"All {self.labels.count:,} labels were vetted, so noise_model={noise} had no "
                "effect on them. Raise labels.budget, or vet fewer."
            )
        if self.verdicts() and not any(row[name] for row in self.fits for name in VERDICTS[1:]):
            if self.noise_rate is not None:
                share, what = self.noise_rate, "of them are wrong"
            elif (missed := mispredicted(self.rows) or 0) >= MISSED:
                share, what = missed, "of them contradicted the model when they came in"
            else:
                share, what = self.assessed.rate or 0, "of them contradict the model"
            if share >= SOME_NOISE and share * self.labels.in_doubt.sum() >= FEW_LABELS:
                yield (
                    f"The denoiser never acted: it kept every label in every round, though "
                    f"{share:.0%} {what}."
                )

    def _poor_reward(self, labels: Labels) -> Iterator[str]:
        """Where episodes end, a good reward may move the steps' worth to the ending."""
        weak = self.correlation is not None and self.correlation < POOR
        if weak and labels.items.terminated is None and not self._near_best():
            yield f"The learned reward's correlation with the true one is {self.correlation:.2f}."

    def _near_best(self) -> bool:
        if not (self.scored and len(self.sample.true)):
            return False
        first, best = self.rows[0]["eval/score"], self.sample.true.max()
        room = best * self.job.env.spec.episode_steps - first
        return bool(0 < NEAR_BEST * room <= self.final["eval/score"] - first)

    def _no_learned_gain(self) -> Iterator[str]:
        fresh = self.job.settings.init.policy is None
        if fresh and self.rise is not None and self.rise < TREND:
            yield "Even by the learned reward, the last steps are no clear gain on the first."

    def _strayed(self) -> Iterator[str]:
        """In some feature, by more than the labelled steps' standard deviation."""
        job, spec = self.job, self.job.env.spec
        if spec.text or spec.pixels or self.labels is None or not isinstance(job, OnlineLoop):
            return
        ids = job.replay.ids(len(job.replay)).flatten()
        last = job.replay[ids[-max(1, len(ids) // STRETCHES) :]].obs
        seen = self.labels.items.obs[self.labels.items.mask]
        beyond = torch.maximum(seen.amin(0) - last, last - seen.amax(0)) > seen.std(0)
        if (share := float(beyond.any(-1).double().mean())) > 0.5:
            yield f"{share:.0%} of the last steps lie far outside all that were labelled."


def near_chance(error_rate: float, labels: Labels) -> bool:
    return error_rate > NEAR_CHANCE * (1 - 1 / labels.target.shape[-1])


def mispredicted(rows: list[Row]) -> float | None:
    """The share of new labels, before the model was fitted to them."""
    tested = sum(row.get("labels/tested", 0) for row in rows)
    missed = sum(row.get("labels/mispredicted", 0) for row in rows)
    return missed / tested if tested >= ENOUGH_LABELS else None


def mostly_ties(labels: Labels) -> Iterator[str]:
    if (ties := int(labels.tied.sum())) > MOSTLY_TIES * (answered := int(labels.mask.sum())):
        yield f"{ties:,} of {answered:,} labels are ties, which say little."


def coin_tosses(labels: Labels, rows: list[Row], assessed: Assessment) -> Iterator[str]:
    """A model can memorise random labels, so those that it had not yet seen count for more."""
    if (missed := mispredicted(rows)) is None:
        if labels.count < ENOUGH_LABELS or any(mostly_ties(labels)):
            return
        if (missed := assessed.rate) is None and assessed.estimate is not None:
            yield "The labels look like coin tosses: the reward model cannot predict them."
    if missed is not None and near_chance(missed, labels):
        yield (
            f"The labels look like coin tosses: the reward model disagrees with {missed:.0%} of "
            "them."
        )


def memorised(rows: list[Row], assessed: Assessment) -> Iterator[str]:
    missed, old = mispredicted(rows) or 0, None if assessed.held_out else assessed.rate
    if old is not None and missed >= max(MISSED, old + OVERFIT):
        yield (
            f"The reward model agrees with {1 - old:.0%} of its labels, but predicted only "
            f"{1 - missed:.0%} of them before it was fitted to them."
        )


def no_gain(first: Row, final: Row, episodes: int | None) -> Iterator[str]:
    """A gain must be more than two standard errors, where the episodes' spread is known."""
    spread = math.hypot(first.get("eval/score_std", 0), final.get("eval/score_std", 0))
    if final["eval/score"] - first["eval/score"] <= 2 * spread / math.sqrt(episodes or math.inf):
        yield "The score is no clear gain on the untrained policy's."


def exploited(sample: RewardSample) -> Iterator[str]:
    """The final model rates the last steps above those on which the true reward peaked."""
    if len(sample.true) < 10 * STRETCHES:
        return
    stretches = np.array_split(sample.ids.argsort(), STRETCHES)
    learned, true = (np.array([x[at].mean() for at in stretches]) for x in sample[:2])
    peak = true.argmax()
    fell, rose = true[peak] - true[-1], learned[-1] - learned[peak]
    if fell > TREND * sample.true.std() and rose > TREND * sample.learned.std():
        yield "The learned return rose while the true one fell: the policy exploits the reward."
