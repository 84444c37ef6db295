"""What a run leaves in its folder for people to read."""

from rlhf_lab.core.files import atomic_folder
from rlhf_lab.data.preferences import write_preferences, write_text_labels
from rlhf_lab.data.tables import write_csv
from rlhf_lab.run.evaluation import rewards_against_kl
from rlhf_lab.run.folder import RunFolder
from rlhf_lab.run.loop import Loop
from rlhf_lab.run.metrics import Row


def export_labels(loop: Loop, folder: RunFolder) -> None:
    if (labels := loop.reward_model.labels()) is None:
        return
    if loop.env.spec.text:
        write_text_labels(folder.text_labels, labels, loop.env.spec)
    else:
        write_preferences(folder.labels, labels)


def export_results(loop: Loop, folder: RunFolder, rows: list[Row]) -> None:
    from rlhf_lab.reports.confusion import plot_confusion
    from rlhf_lab.reports.curves import plot_curves
    from rlhf_lab.reports.overoptimisation import plot_against_kl

    export_labels(loop, folder)
    with atomic_folder(folder.model) as model:
        loop.algo.policy.export(model)
    title = "{reward_model} + {algo} on {env}".format(**loop.settings.choices)
    plot_curves(folder.curves, title, loop.env.score_name, rows, *loop.reward_sample())
    if (matrix := loop.reward_model.confusion()) is not None:
        plot_confusion(folder.confusion, matrix.cpu().numpy(), loop.env.spec.label_names)
    if points := rewards_against_kl(
        rows,
        loop.reward_model,
        loop.replay,
        loop.algo.copies * loop.algo.rollout,
        loop.env.spec.episode_steps,
    ):
        plot_against_kl(folder.kl, *points)
    if loop.env.samples:
        write_csv(folder.samples, loop.env.samples)
