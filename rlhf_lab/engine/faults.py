"""Which part of a failed run is at fault: the first that the evidence points to."""

import shlex
from typing import Any, NamedTuple

import torch

from rlhf_lab.core.records import Labels
from rlhf_lab.engine.diagnostics import (
    ENOUGH_LABELS,
    GOOD,
    TREND,
    Evidence,
    mostly_ties,
    near_chance,
)
from rlhf_lab.engine.rerun import Rerun
from rlhf_lab.rewards.learned import LearnedReward

LABELS, MODEL, QUERIES, LEARNER = "labels", "reward model", "queries", "learner"
MOST_JUDGED = 1000  # labels
MISORDERED = 0.2  # the share of the labelled items that a sound model may have wrong
BELIEVED, NOISY = 0.8, 0.05  # a model has fitted the noise: shares of the wrong labels, and of all
MORE = 4  # times as many labels, steps or updates


class Fault(NamedTuple):
    part: str
    evidence: str
    outcome: str  # of the command, if this part is at fault
    command: str


def diagnose(found: Evidence, rerun: Rerun) -> dict[str, Any]:
    """The keys of `result.json`."""
    warnings = [*found.idle_parts(), *found.signs.values()]
    fault = _fault(found, rerun) if found.signs else None
    if fault:
        warnings.append(
            f"The likeliest fault is in the {fault.part}: {fault.evidence}. If so, {fault.outcome}."
        )
    return {
        "warnings": warnings,
        "failed_part": fault and fault.part,
        "confirm": fault and fault.command,
        "verdicts": found.verdicts(),
    }


def _fault(found: Evidence, rerun: Rerun) -> Fault | None:
    job, labels, signs = found.job, found.labels, found.signs
    if job.learner is None:
        on_truth = job.settings.choices["reward_model"] == "env"
        return _more_steps(found, rerun, LEARNER, "it had the true reward") if on_truth else None
    if labels is None or not labels.count:
        return _more_steps(found, rerun, QUERIES, "none was answered in time")
    if any(mostly_ties(labels)):
        return _ties(found, rerun)
    if found.noise_rate is not None and near_chance(found.noise_rate, labels):
        return _noisy(found, rerun)
    if "memorised" in signs:  # which can make sound labels look like coin tosses
        return _model(found, rerun, "it has memorised its labels")
    if found.wrong is None and "coin tosses" in signs:
        return _audit(found, rerun, "the model finds no pattern in them")

    errors, believed = _errors(job.learner, labels, found.wrong)
    if job.env.spec.supervised:
        return _model(found, rerun, _misfit(found, errors, believed) or "it does not generalise")
    only_the_score = {*signs} == {"no gain"}
    if only_the_score and (found.correlation or 0) >= GOOD:
        return _learner(found, rerun, f"the reward is sound (correlation {found.correlation:.2f})")
    if misfit := _misfit(found, errors, believed):
        return _model(found, rerun, misfit)
    fitted = f"the reward model is right about {1 - errors:.0%} of the labelled pairs"
    if found.wrong is None:
        fitted = f"the reward model agrees with {1 - errors:.0%} of the labels"
    if only_the_score and (found.rise or 0) < TREND:
        flat = "" if found.rise is None else ", and the policy did not raise that reward"
        return _learner(found, rerun, fitted + flat)
    return _queries(found, rerun, f"{fitted}, but these {labels.count:,} do not cover the task")


def _errors(
    reward: LearnedReward, labels: Labels, wrong: torch.Tensor | None
) -> tuple[float, float]:
    """The share of the labelled items that the model has wrong, and of wrong labels that it fits.

    With no truth, every label counts as right.
    """
    rows = (labels.mask & ~labels.tied).any(-1).nonzero()[:, 0]
    rows = rows[:: len(rows) // MOST_JUDGED + 1]
    some = labels[rows]
    agrees = reward.net.mean_log_probs(some.items).argmax(-1) == some.target.argmax(-1)
    flipped, counted = torch.zeros_like(agrees) if wrong is None else wrong[rows], ~some.tied
    errors = (agrees == flipped)[some.mask & counted].double().mean()
    return float(errors), float(agrees[flipped].double().mean().nan_to_num())


def _misfit(found: Evidence, errors: float, believed: float) -> str | None:
    if found.wrong is None:  # noise alone can explain less than this
        bad = found.labels is not None and near_chance(errors, found.labels)
        return f"it disputes {errors:.0%} of its own labels" if bad else None
    rate = found.noise_rate or 0
    if believed > BELIEVED and rate >= NOISY:
        return f"{rate:.0%} of the labels are wrong, and it has fitted {believed:.0%} of those"
    if errors > MISORDERED:
        return (
            f"it is wrong about {errors:.0%} of the labelled items, and the labels about {rate:.0%}"
        )
    return None


def _noisy(found: Evidence, rerun: Rerun) -> Fault:
    evidence = f"{found.noise_rate:.0%} of them are wrong"
    if found.job.settings.choices["noise_model"] == "none":
        return _audit(found, rerun, evidence)
    return Fault(LABELS, evidence, "clean labels do better", rerun.changed("noise_model=none"))


def _audit(found: Evidence, rerun: Rerun, evidence: str) -> Fault:
    file = rerun.folder.text_labels if found.job.env.spec.text else rerun.folder.labels
    command = shlex.join(["rlhf-lab", "audit", str(file), "--propose", "100"])
    return Fault(LABELS, evidence, "an audit and its checks find them as noisy", command)


def _ties(found: Evidence, rerun: Rerun) -> Fault:
    spec, evidence = found.job.env.spec, "the segments that they compare hardly differ"
    if spec.text or not _asks(found):
        return _audit(found, rerun, "few of them take a side")
    unrewarded = found.wrong is not None and not (found.sample.true != found.sample.true[:1]).any()
    if unrewarded and found.acts:
        command = rerun.changed("reward_model.explore=true")
        return Fault(QUERIES, "every step so far is worth the same", "exploring helps", command)
    steps = min(MORE * spec.segment_steps, spec.episode_steps)
    command = rerun.changed(f"env.segment_steps={steps}")
    return Fault(QUERIES, evidence, "longer ones get fewer ties", command)


def _model(found: Evidence, rerun: Rerun, evidence: str) -> Fault:
    choices = found.job.settings.choices
    if choices["reward_model"] != "adaptive" or rerun.sets("reward_model.", "reward_net"):
        words = ["reward_model=adaptive", *rerun.stored_labels(found.job)]
        command = rerun.changed(*words, without="reward_net")
        return Fault(MODEL, evidence, "adaptive, with its defaults, does better", command)
    if (found.noise_rate or 0) > MISORDERED:  # more than it can see through, among so few
        return _noisy(found, rerun)
    trainer = rerun.config["reward_model"]["trainer"]
    keys = [key for key in ("max_epochs", "max_updates") if trainer.get(key)]
    words = [f"reward_model.trainer.{key}={MORE * trainer[key]}" for key in keys]
    command = rerun.changed(*words, *rerun.stored_labels(found.job))
    return Fault(MODEL, evidence, "longer fitting does better", command)


def _queries(found: Evidence, rerun: Rerun, evidence: str) -> Fault:
    if not _asks(found):
        return _on_truth(found, rerun, QUERIES, evidence, "succeeds")
    budget = max(MORE * rerun.config["labels"]["budget"], ENOUGH_LABELS)
    words = f"labels.budget={budget}", "labels.every=null", "labels.spread=0.9", "sampler=uniform"
    outcome = "more of them, drawn at random all through the run, do better"
    return Fault(QUERIES, evidence, outcome, rerun.changed(*words))


def _learner(found: Evidence, rerun: Rerun, evidence: str) -> Fault:
    return _on_truth(found, rerun, LEARNER, evidence, "fails too")


def _on_truth(found: Evidence, rerun: Rerun, part: str, evidence: str, outcome: str) -> Fault:
    online = len(found.sample.true) > 0
    if not (found.scored and online and found.job.env.spec.rewarded):
        if part == LEARNER:
            return _more_steps(found, rerun, part, evidence)
        return _audit(found, rerun, evidence)._replace(
            part=part, outcome="an audit finds them sound"
        )
    command = rerun.changed("reward_model=env", without="reward_net")
    return Fault(part, evidence, f"a run on the true reward {outcome}", command)


def _more_steps(found: Evidence, rerun: Rerun, part: str, evidence: str) -> Fault:
    outcome = "more steps help" + (", or else other settings of algo do" if part == LEARNER else "")
    return Fault(part, evidence, outcome, rerun.resumed(f"steps={MORE * found.job.clock.total}"))


def _asks(found: Evidence) -> bool:
    return found.job.annotator is not None and found.job.annotator.takes_questions
