"""What a finished run shows of itself: its most suspect labels, and its policy in action."""

import logging
import math
import time
import warnings
from itertools import islice
from pathlib import Path
from typing import Any

from rlhf_lab.core.capabilities import Filmable
from rlhf_lab.core.errors import first_line
from rlhf_lab.data.control.video import no_display, shrunk, write_video
from rlhf_lab.data.preferences.label_export import label_record
from rlhf_lab.engine import evaluation
from rlhf_lab.engine.job import Job
from rlhf_lab.votes.assessment import Assessment

log = logging.getLogger(__name__)

SUSPECTS = 50
PIXELS, FRAMES_PER_SECOND, MOST_FRAMES = 250, 10, 300


def suspects(loop: Job, assessment: Assessment | None) -> list[dict[str, Any]]:
    """The labels that are likeliest to be wrong. `row` is the place in the labels file."""
    if assessment is None or (labels := loop.labels()) is None:
        return []
    chance = assessment.p_wrong.masked_fill(~labels.in_doubt, -1).nan_to_num(-1).amax(-1)
    places = labels.mask.any(-1).cumsum(0) - 1  # an answer that was taken back is in no file
    wrong, found = loop.ground_truth.wrong(), []
    worst = chance.argsort(descending=True, stable=True)[:SUSPECTS]
    for row in worst[chance[worst] >= 0].tolist():
        name = loop.annotator_name(int(labels.annotator[row]))
        record = label_record(labels[row], name, loop.env.spec)
        entry = {"row": int(places[row]), "p_wrong": round(float(chance[row]), 6)}
        entry |= {} if wrong is None else {"truly_wrong": bool(wrong[row].any())}
        shown = {k: " ".join(v) if isinstance(v, list) else v for k, v in record.items()}
        found.append(entry | {key: value for key, value in shown.items() if key != "vetted"})
    return found


def film_policy(loop: Job, path: Path, seconds: float) -> None:
    """The first evaluation episode, or as much of it as can be filmed in this time."""
    settings, env, frames = loop.settings, loop.env, []
    assert isinstance(env, Filmable)
    act, seed = evaluation.trial(loop.algo.policy, settings.seed, settings.eval.greedy, loop.device)
    every, deadline = math.ceil(env.frames_per_second / FRAMES_PER_SECOND), math.inf
    try:
        with no_display(), warnings.catch_warnings(action="ignore"):
            for frame in islice(env.film(act, seed, every), MOST_FRAMES):
                frames.append(shrunk(frame, PIXELS))
                deadline = min(deadline, time.monotonic() + seconds)
                if time.monotonic() > deadline:
                    break
        write_video(path, frames, env.frames_per_second / every)
    except Exception as error:  # the run is whole without it
        log.info(f"W&B gets no video. {first_line(error)}")
