"""What a chat run leaves in its folder, and what it says of itself."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlhf_lab.core.files import atomic_folder, write_text
from rlhf_lab.data.preferences.label_export import write_records
from rlhf_lab.data.preferences.votes import WINNERS
from rlhf_lab.engine.chat.job import ChatJob
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.media import SUSPECTS
from rlhf_lab.engine.outputs import annotator_rows, label_findings, write_tables
from rlhf_lab.text import hub
from rlhf_lab.text.chat import as_text
from rlhf_lab.tracking.metrics import Row
from rlhf_lab.tracking.tracker import Table

MEASURES = "kl", "length", "base_length", "win_rate", "judge_accuracy"  # more keys of result.json
LENGTH_CHANGE = 1.5  # the factor, either way, that gets a warning


def export_chat(
    job: ChatJob, folder: RunFolder, rows: list[Row], final: Row, title: str
) -> tuple[dict[str, Table], dict[str, Any]]:
    """Writes the files. Returns the tables for W&B, and what `result.json` gains."""
    from rlhf_lab.reports.curves import plot_tuning
    from rlhf_lab.reports.pages import render

    result: dict[str, Any] = {name: final.get(f"eval/{name}") for name in MEASURES}
    result |= {"weights_sha256": _export_model(job, folder), "warnings": [*_warnings(job, final)]}
    labels = sorted(_label_records(job), key=lambda label: label["row"])
    write_records(folder.text_labels, labels)
    doubted = sorted((one for one in labels if one["p_wrong"]), key=lambda one: -one["p_wrong"])
    texts = "prompt", "response_a", "response_b"
    suspects = [one | {key: as_text(one[key]) for key in texts} for one in doubted[:SUSPECTS]]
    samples, found = job.env.samples, job.assess_labels()
    result |= label_findings(found)
    names = job.trainer.reviewer.votes.annotators
    rates = annotator_rows(found, lambda at: job.annotator_name(names[at]))
    annotators = sorted(rates, key=lambda row: row["annotator"])
    write_tables(folder, samples=samples, suspects=suspects, annotators=annotators)
    plot_tuning(folder.curves, title, rows)
    if samples:
        page = render("samples", title=title, env=job.env, score=final["eval/score"], **result)
        write_text(folder.samples_page, page)
    return {"samples": samples, "suspects": suspects}, result


def _export_model(job: ChatJob, folder: RunFolder) -> str:
    """Returns the digest of the weights that were trained."""
    trained = folder.adapter if job.algo.lora_rank else folder.model
    with atomic_folder(trained) as partial:
        job.together("export", partial)
        for name in "training_args.bin", "README.md":  # a pickle, and an empty form
            (partial / name).unlink(missing_ok=True)
    if job.algo.lora_rank and job.algo.merge:
        with atomic_folder(folder.model) as partial, hub.quiet():
            job.algo.merged(job.env.model, job.env.max_tokens, trained).save_pretrained(partial)
            job.trainer.processing_class.save_pretrained(partial)
    digest = hashlib.sha256()
    for path in sorted(trained.glob("*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _label_records(job: ChatJob) -> Iterator[dict[str, Any]]:
    """The votes as they were trained on. `row` is the place in `env.path`, from 0."""
    labels, wrong, chances = job.labels(), job.ground_truth.wrong(), job.trainer.p_wrong
    for at, row in enumerate(labels.items.id[:, 0].tolist()):
        prompt, a, b = job.env.file.contents(row)
        second = round(float(labels.target[at, 0, 1]), 6)
        yield {
            "row": row,
            "p_wrong": None if np.isnan(chances[at]) else round(chances[at], 4),
            **({} if wrong is None else {"truly_wrong": bool(wrong[at].any())}),
            **{"prompt": prompt, "response_a": a, "response_b": b},
            "winner": WINNERS.get(second, second),
            "annotator": job.annotator_name(int(labels.annotator[at])),
            "checked": bool(labels.vetted[at]),
        }


def _warnings(job: ChatJob, final: Row) -> Iterator[str]:
    file = job.env.test_file
    votes = job.env.test[: job.settings.eval.episodes]
    pairs = len(np.unique(np.sort(file.sides[file.votes.row[votes]]), axis=0))
    if not _beats_chance(final["eval/score"], pairs):
        yield (
            f"The accuracy on {pairs:,} held-out pairs is not clearly above chance. Train on more "
            "votes or raise algo.lr, and check the labels with rlhf-lab audit."
        )
    if "eval/length" in final:
        ratio = final["eval/length"] / final["eval/base_length"]
        if not 1 / LENGTH_CHANGE < ratio < LENGTH_CHANGE:
            yield (
                f"Replies are {ratio:.1f} times as long as the base model's. Read samples.html. To "
                "stay closer to the base model, lower algo.lr or raise algo.beta."
            )
    agreement, judged = final.get("eval/judge_accuracy"), min(job.env.replies, len(job.env.test))
    if agreement is not None and not _beats_chance(agreement, judged):
        yield (
            f"The judge agrees with {agreement:.0%} of {judged:,} held-out votes, which is not "
            "clearly above chance, so its win rate says little. Name a stronger env.judge, or "
            "raise env.samples."
        )


def _beats_chance(share: float, count: int) -> bool:
    """By two standard errors."""
    return share - 0.5 > 1 / math.sqrt(count)
