"""The tuned model's replies beside the base model's, and what a judge makes of them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.intervals import grouped_interval
from rlhf_lab.core.win_rate import length_controlled
from rlhf_lab.envs.chat import Chat
from rlhf_lab.envs.text import digest
from rlhf_lab.text.chat import Content
from rlhf_lab.text.judge import opinions

log = logging.getLogger(__name__)

Sample = dict[str, Any]  # a `prompt`, the `base` and `tuned` replies, and perhaps their `winner`


def judged(env: Chat, prompts: list[Content], seed: int, device: torch.device) -> dict[str, float]:
    """Gives each of `env.samples` its winner, and tries the judge on as many held-out votes."""
    if env.judge is None:
        return {}
    log.info(f"Asking {env.judge} which replies are better.")
    samples: Sequence[Sample] = env.samples
    votes = env.test_votes(len(prompts), seed)
    triples = [(p, one["base"], one["tuned"]) for p, one in zip(prompts, samples, strict=True)]
    triples += map(env.test_file.contents, env.test_file.votes.row[votes])
    try:
        odds, on_votes = np.split(
            opinions(env.judge, triples, env.judge_url, device), [len(samples)]
        )
    except LabError as error:  # the run is whole without it
        log.warning(f"There is no win rate. {error}")
        return {}
    same = np.array([one["base"] == one["tuned"] for one in samples])
    wins = np.where(same, 0.5, (np.sign(odds) + 1) / 2)
    for sample, win in zip(samples, wins.tolist(), strict=True):
        sample["winner"] = {0.0: "base", 0.5: "tie", 1.0: "tuned"}.get(win, "")
    decided, heard = ~np.isnan(wins), ~np.isnan(on_votes)  # no verdict is not a tie
    if not (decided.any() and heard.any()):
        log.warning("There is no win rate: the judge gave too few verdicts.")
        return {}
    longer_by = np.array([len(one["tuned"]) - len(one["base"]) for one in samples])[decided]
    groups = np.array([digest(prompt) for prompt in prompts])[decided]
    wins, same, votes, on_votes = wins[decided], same[decided], votes[heard], on_votes[heard]
    agrees = env.hits(votes, on_votes)
    found = {
        "win_rate": (wins.mean(), *grouped_interval(wins, groups)),
        "length_controlled_win_rate": length_controlled(wins, longer_by, same, groups),
        "judge_accuracy": (agrees.mean(), *env.interval(votes, agrees)),
    }
    return {
        f"eval/{name}{end}": float(value)
        for name, values in found.items()
        for end, value in zip(("", "_low", "_high"), values, strict=True)
    }


def battles(env: Chat, tuned_model: Path) -> list[dict[str, Any]]:
    """`env.samples` as `rank` takes them. The models take turns at side a, to blind a checker."""
    names = {"base": _name(env.model), "tuned": _name(str(tuned_model))}
    rows = []
    for number, sample in enumerate(env.samples):
        a, b = ("tuned", "base") if number % 2 else ("base", "tuned")
        shown = {"prompt": sample["prompt"], "response_a": sample[a], "response_b": sample[b]}
        winner = {a: "model_a", b: "model_b", "tie": "tie"}.get(str(sample.get("winner")))
        row = {"id": digest(names, number, shown)[:16], "model_a": names[a], "model_b": names[b]}
        rows.append(row | {"winner": winner, "annotator": env.judge if winner else None} | shown)
    return rows


def _name(model: str) -> str:
    """One spelling for a folder, so that a model is the same in the run that starts from it."""
    if not (folder := Path(model).expanduser()).is_dir():
        return model
    folder = folder.resolve()
    return str(folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder)
