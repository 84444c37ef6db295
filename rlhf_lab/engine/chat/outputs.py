"""What a chat run leaves in its folder, and what it says of itself."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.algos.chat import DPO
from rlhf_lab.core.files import write_text
from rlhf_lab.data.preferences.label_export import write_records
from rlhf_lab.data.preferences.votes import WINNERS
from rlhf_lab.engine.chat.job import ChatJob
from rlhf_lab.engine.chat.samples import battles
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.media import SUSPECTS
from rlhf_lab.engine.outputs import annotator_rows, label_findings, write_tables
from rlhf_lab.text.chat import as_text
from rlhf_lab.tracking.console import tuning_findings
from rlhf_lab.tracking.metrics import Row
from rlhf_lab.tracking.tracker import Table

# More keys of result.json. Those in BOUNDED also get an `_interval`.
BOUNDED = "score", "check_score", "win_rate", "length_controlled_win_rate", "judge_accuracy"
RIVALS = "base_score", "likelihood_score", "longer_score"
MEASURES = *BOUNDED, *RIVALS, *(f"check_{name}" for name in RIVALS), "kl", "length", "base_length"
LENGTH_CHANGE = 1.5  # the factor, either way, that gets a warning


def export_chat(
    job: ChatJob, folder: RunFolder, rows: list[Row], final: Row, title: str
) -> tuple[dict[str, Table], dict[str, Any]]:
    """Writes the files. Returns the tables for W&B, and what `result.json` gains."""
    from rlhf_lab.reports.curves import plot_tuning
    from rlhf_lab.reports.pages import render

    result = _measures(job, rows[0], final)
    trained = folder.adapter if job.algo.lora_rank else folder.model
    result |= {"weights_sha256": _digest(trained), "warnings": [*_warnings(job, result)]}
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
        write_records(folder.battles, battles(job.env, folder.model if job.algo.merge else trained))
        page = render(
            "samples", title=title, env=job.env, findings=tuning_findings(result), **result
        )
        write_text(folder.samples_page, page)
    return {"samples": samples, "suspects": suspects}, result


def _measures(job: ChatJob, first: Row, final: Row) -> dict[str, Any]:
    found: dict[str, Any] = {name: final.get(f"eval/{name}") for name in MEASURES}
    for name in BOUNDED:
        ends = [final.get(f"eval/{name}_{end}") for end in ("low", "high")]
        found[f"{name}_interval"] = None if None in ends else ends
    for prefix, kind in ("", "votes"), ("check_", "checks"):
        found[f"held_out_{kind}"] = int(final.get(f"eval/{prefix}count", 0))
        if not isinstance(job.algo, DPO):  # it had a score of its own to begin with
            found[f"{prefix}base_score"] = first.get(f"eval/{prefix}score")
    return found | {"left_out": len(job.labels()) - len(job.trainer.train_dataset)}


def _digest(trained: Path) -> str:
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


def _warnings(job: ChatJob, result: dict[str, Any]) -> Iterator[str]:
    yield from job.tuner.warnings
    low, longer = result["score_interval"][0], result["longer_score"]
    accuracy = f"The accuracy on {result['held_out_votes']:,} held-out votes is not clearly above"
    if low <= 0.5:
        yield (
            f"{accuracy} chance. Train on more votes or raise algo.lr, and check the labels with "
            "rlhf-lab audit."
        )
    elif low <= max(longer, 1 - longer):
        side = "longer" if longer > 0.5 else "shorter"
        yield f"{accuracy} that of always picking the {side} response, which may be all it learned."
    if result["length"] is not None:
        ratio = result["length"] / result["base_length"]
        if not 1 / LENGTH_CHANGE < ratio < LENGTH_CHANGE:
            yield (
                f"Replies are {ratio:.1f} times as long as the base model's. Read samples.html. To "
                "stay closer to the base model, lower algo.lr or raise algo.beta."
            )
    if result["judge_accuracy"] is not None and result["judge_accuracy_interval"][0] <= 0.5:
        yield (
            f"The judge agrees with {result['judge_accuracy']:.0%} of the held-out votes that it "
            "was shown, which is not clearly above chance, so its win rate says little. Name a "
            "stronger env.judge, or raise env.samples."
        )
