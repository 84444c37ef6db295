"""Whether a run has failed, and what to try. Each check gives a sentence, or nothing."""

import math
from collections.abc import Iterator

import numpy as np

from rlhf_lab.core.records import Labels
from rlhf_lab.engine.evaluation import RewardSample
from rlhf_lab.engine.job import Job
from rlhf_lab.engine.online import OnlineLoop
from rlhf_lab.tracking.metrics import Row
from rlhf_lab.votes.assessment import Assessment

ENOUGH_LABELS = 200  # to tell agreement from chance
NEAR_CHANCE = 0.9  # of the error rate of guessing
MOSTLY_TIES = 0.8
STRETCHES = 10  # of a run, in which to compare the learned and the true reward
TREND = 0.25  # the change in a stretch's mean reward that counts, in standard deviations
CURE = "Check them with rlhf-lab audit, get more, or show longer segments."


def diagnose(job: Job, rows: list[Row], final: Row, assessed: Assessment | None) -> list[str]:
    """Only the last two checks use the true reward."""
    found: list[str] = []
    if job.learner is not None:
        found += _about_labels(job, job.labels(), rows, assessed)
    if "eval/score" in final and rows and "eval/score" in rows[0]:
        found += no_gain(rows[0], final, job.settings.eval.episodes)
    if isinstance(job, OnlineLoop) and job.learner is not None:
        found += exploited(job.sample_rewards())
    return found


def _about_labels(
    job: Job, labels: Labels | None, rows: list[Row], assessed: Assessment | None
) -> Iterator[str]:
    if labels is None or assessed is None:
        yield "The run ended before it had any labels, so its reward was never fitted."
        return
    noise = job.settings.choices["noise_model"]
    if noise != "none" and labels.vetted.all():
        yield (
            f"All {labels.count:,} labels were vetted, so noise_model={noise} had no effect on "
            "them. Raise labels.budget, or vet fewer."
        )
    ties, answered = int(labels.tied.sum()), int(labels.mask.sum())
    if ties > MOSTLY_TIES * answered:
        yield (
            f"{ties:,} of {answered:,} labels are ties, which say little. If the reward is sparse, "
            "raise env.segment_steps, or explore first with reward_model.explore=true."
        )
    else:
        yield from coin_tosses(labels, rows, assessed)


def coin_tosses(labels: Labels, rows: list[Row], assessed: Assessment) -> Iterator[str]:
    """A model can memorise random labels, so those that it had not yet seen count for more."""
    tested = sum(row.get("labels/tested", 0) for row in rows)
    if tested >= ENOUGH_LABELS:
        missed = sum(row.get("labels/mispredicted", 0) for row in rows) / tested
    elif labels.count < ENOUGH_LABELS:
        return
    elif assessed.rate is not None:
        missed = assessed.rate
    elif assessed.estimate is not None:
        yield f"The labels look like coin tosses: the reward model cannot predict them. {CURE}"
        return
    else:
        return
    if missed > NEAR_CHANCE * (1 - 1 / labels.target.shape[-1]):
        yield (
            f"The labels look like coin tosses: the reward model disagrees with {missed:.0%} of "
            f"them. {CURE}"
        )


def no_gain(first: Row, final: Row, episodes: int | None) -> Iterator[str]:
    """A gain must be more than two standard errors, where the episodes' spread is known."""
    spread = math.hypot(first.get("eval/score_std", 0), final.get("eval/score_std", 0))
    if final["eval/score"] - first["eval/score"] <= 2 * spread / math.sqrt(episodes or math.inf):
        yield (
            "The score is no clear gain on the untrained policy's. Train for more steps, and where "
            "there is a true reward, see whether the algorithm learns with reward_model=env."
        )


def exploited(sample: RewardSample) -> Iterator[str]:
    """The final model rates the last steps above those on which the true reward peaked."""
    if len(sample.true) < 10 * STRETCHES:
        return
    stretches = np.array_split(sample.ids.argsort(), STRETCHES)
    learned, true = (np.array([x[at].mean() for at in stretches]) for x in sample[:2])
    peak = true.argmax()
    fell, rose = true[peak] - true[-1], learned[-1] - learned[peak]
    if fell > TREND * sample.true.std() and rose > TREND * sample.learned.std():
        yield (
            "The learned return rose while the true one fell, so the policy exploits the reward "
            "model. Spread the labels over the whole run with labels.every, or raise labels.budget."
        )
