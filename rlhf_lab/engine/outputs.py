"""What a run leaves in its folder for people to read."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from rlhf_lab.core.capabilities import Exportable
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_folder, check_output_path, write_csv
from rlhf_lab.data.answers import AnswerLog
from rlhf_lab.data.preferences.label_export import write_preferences, write_text_labels
from rlhf_lab.engine.diagnostics import Evidence
from rlhf_lab.engine.evaluation import NO_SAMPLE, input_importance, rewards_against_kl
from rlhf_lab.engine.faults import diagnose
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.job import Job
from rlhf_lab.engine.media import suspects
from rlhf_lab.engine.offline import OfflineFit
from rlhf_lab.engine.online import OnlineLoop
from rlhf_lab.engine.rerun import Rerun
from rlhf_lab.tracking.metrics import Row
from rlhf_lab.tracking.tracker import Table
from rlhf_lab.votes.assessment import Assessment
from rlhf_lab.votes.words import annotator_table


def export_labels(loop: Job, folder: RunFolder) -> None:
    path = folder.text_labels if loop.env.spec.text else folder.labels
    if folder.answers.exists():  # it also has any answers that came too late
        with closing(AnswerLog(folder.answers)) as answers:
            answers.export(path)
    elif (labels := loop.labels()) is not None:
        names = list(map(loop.annotator_name, labels.annotator.tolist()))
        if loop.env.spec.text:
            write_text_labels(path, labels, names, loop.env.spec)
        else:
            write_preferences(path, labels, names)


def export_answers(run: Path, out: Path | None = None) -> str:
    """`rlhf-lab labels`."""
    folder = RunFolder(run)
    check_output_path(out)
    if not folder.answers.exists():
        raise LabError(f"{run} has no {folder.answers.name}: only a run with annotator=human does.")
    with closing(AnswerLog(folder.answers)) as answers:
        usual = folder.text_labels if answers.on_text() else folder.labels
        if not answers.labelled():
            raise LabError(f"Nobody has labelled anything in {run} yet.")
        if out is not None and out.suffix.lower() != usual.suffix:
            raise LabError(f"These labels go into a file whose name ends in {usual.suffix}.")
        return f"Wrote {answers.export(out or usual):,} labels to {out or usual}"


def export_results(
    loop: Job, folder: RunFolder, rows: list[Row], final: Row, title: str, rerun: Rerun
) -> tuple[dict[str, Table], dict[str, Any]]:
    """Writes the files. Returns the tables for W&B, and what `result.json` gains."""
    export_labels(loop, folder)
    if isinstance(loop.algo.policy, Exportable):
        with atomic_folder(folder.model) as model:
            loop.algo.policy.export(model)
    _plot(loop, folder, rows, title)
    with loop.selection.chosen():
        found = loop.assess_labels(every=True)
        diagnosis = diagnose(Evidence(loop, rows, final, found), rerun)
    shown = {"samples": loop.env.samples, "suspects": suspects(loop, found)}
    write_tables(folder, **shown, annotators=annotator_rows(found, loop.annotator_name))
    return shown, {"weights_sha256": loop.weights_sha256()} | diagnosis | label_findings(found)


def write_tables(folder: RunFolder, **tables: Table) -> None:
    for name, table in tables.items():
        if table:
            write_csv(getattr(folder, name), table)


def _plot(loop: Job, folder: RunFolder, rows: list[Row], title: str) -> None:
    from rlhf_lab.reports.confusion import plot_confusion
    from rlhf_lab.reports.curves import plot_curves
    from rlhf_lab.reports.overoptimisation import plot_against_kl

    spec, net, sample, inputs = loop.env.spec, loop.reward_model.net, NO_SAMPLE, {}
    if loop.learner and (matrix := loop.learner.trainer.denoiser.matrix) is not None:
        plot_confusion(folder.confusion, matrix.cpu().numpy(), spec.label_names)
    if isinstance(loop, OnlineLoop):
        sample, iteration = loop.sample_rewards(), loop.algo.num_envs * loop.algo.n_steps
        reward, replay = loop.reward_model, loop.replay
        if points := rewards_against_kl(rows, reward, replay, iteration, spec.episode_steps):
            plot_against_kl(folder.kl, *points)
        if net is not None and loop.labels() is not None and not (spec.text or spec.pixels):
            moves, size = input_importance(net, replay).tolist(), spec.obs_shape[0]
            names = [f"obs {i}" if i < size else f"action {i - size}" for i in range(len(moves))]
            inputs = dict(zip(names, moves, strict=True))
    score_name, supervised = loop.env.score_name, isinstance(loop, OfflineFit)
    plot_curves(folder.curves, title, score_name, rows, *sample[:2], supervised, inputs)


def label_findings(found: Assessment | None) -> dict[str, Any]:
    """The keys of `result.json` that say what its `noise_rate_estimated` is worth."""
    estimate = found and found.estimate
    return {
        "noise_rate_interval": estimate and list(estimate.interval),
        "noise_basis": estimate and estimate.basis,
        "noise_held_out": found and found.held_out,
        "noise_summary": found and str(found),
    }


def annotator_rows(found: Assessment | None, name: Callable[[int], str | int]) -> Table:
    """Empty, unless several annotators have an error rate of their own."""
    if found is None or found.estimate is None or (count := len(found.estimate.annotators)) < 2:
        return []
    rows = annotator_table(found.estimate, [name(at) for at in range(count)])
    return [row for row in rows if row["labels"]]
