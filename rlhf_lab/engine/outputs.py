"""What a run leaves in its folder for people to read."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from torch import Tensor

from rlhf_lab.core.capabilities import Exportable
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_folder, check_output_path, write_csv
from rlhf_lab.core.records import Labels
from rlhf_lab.data.answers import AnswerLog
from rlhf_lab.data.preferences.label_export import write_preferences, write_text_labels
from rlhf_lab.denoisers.label_model import rate_columns, takes_a_side
from rlhf_lab.engine.evaluation import NO_SAMPLE, input_importance, rewards_against_kl
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.job import Job
from rlhf_lab.engine.offline import OfflineFit
from rlhf_lab.engine.online import OnlineLoop
from rlhf_lab.tracking.metrics import Row
from rlhf_lab.tracking.tracker import Table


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
    loop: Job, folder: RunFolder, rows: list[Row], suspects: Table, title: str = ""
) -> None:
    export_labels(loop, folder)
    if isinstance(loop.algo.policy, Exportable):
        with atomic_folder(folder.model) as model:
            loop.algo.policy.export(model)
    _plot(loop, folder, rows, title)
    tables = {folder.samples: loop.env.samples, folder.suspects: suspects}
    for path, table in (tables | {folder.annotators: _annotators(loop)}).items():
        if table:
            write_csv(path, table)


def _plot(loop: Job, folder: RunFolder, rows: list[Row], title: str) -> None:
    from rlhf_lab.reports.confusion import plot_confusion
    from rlhf_lab.reports.curves import plot_curves
    from rlhf_lab.reports.overoptimisation import plot_against_kl

    spec, net, sample, inputs = loop.env.spec, loop.reward_model.net, NO_SAMPLE, {}
    if loop.learner and (matrix := loop.learner.confusion()) is not None:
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


def _annotators(loop: Job) -> Table:
    if loop.learner is None:
        return []
    labels, estimate = loop.labels(), loop.learner.noise_estimate()
    if labels is None or estimate is None:
        return []
    return annotator_table(labels, estimate[1], loop.learner.rate_intervals(), loop.annotator_name)


def annotator_table(
    labels: Labels, rates: Tensor | None, ends: Tensor | None, name: Callable[[int], str | int]
) -> Table:
    """Empty, unless several annotators have an error rate of their own."""
    if rates is None or len(rates) < 2:
        return []
    counts = labels.annotator[labels.mask.any(-1)].bincount().tolist()
    sided = labels.annotator.bincount(takes_a_side(labels).sum(-1)).tolist()
    return [
        {"annotator": name(at), "labels": count}
        | rate_columns(sided[at], rate, *([] if ends is None else ends[at].tolist()))
        for at, (count, rate) in enumerate(zip(counts, rates.tolist(), strict=False))
        if count
    ]
