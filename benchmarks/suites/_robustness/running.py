"""Runs a job in this process."""

import logging
import time
from contextlib import closing

import numpy as np

from benchmarks.store import Measures
from benchmarks.suites._robustness.grid import FLOORS, Job
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.evaluation import episode_seed
from rlhf_lab.engine.hardware import threads
from rlhf_lab.engine.online import OnlineLoop

MEASURES = {
    "score": "eval/score",
    "correlation": "reward/correlation",
    "rate": "labels/noise_rate_true",
    "estimated_rate": "labels/noise_rate_estimated",
}


def run(job: Job, seed: int) -> Measures:
    """The loop of any run, without its folder. `seconds` is the CPU time of training."""
    logging.disable(logging.WARNING)
    with threads(1):
        config = compose_request(job.overrides(seed)).config
        loop, started = OnlineLoop(Builder(config, CPU), check(config)), time.process_time()
        if job.method in FLOORS:
            return {"score": round(_untrained(loop, job, seed), 3)}
        while not loop.clock.done:
            loop.iterate()
        row = {"settings": job.settings, "seconds": round(time.process_time() - started, 1)}
        final = loop.final_evaluation()
    loop.env.close()
    row |= {name: round(final[key], 3) for name, key in MEASURES.items() if key in final}
    rates = loop.learner.trainer.denoiser.rates if loop.learner else None
    if rates is not None and len(rates) > 1:
        row |= {"worst_annotator": int(rates.argmax()), "worst_rate": round(float(rates.max()), 3)}
    return row


def _untrained(loop: OnlineLoop, job: Job, seed: int) -> float:
    spec, rng = loop.env.spec, np.random.default_rng(seed)

    def act(obs: np.ndarray) -> np.ndarray:
        drawn = rng.uniform(spec.low, spec.high, (len(obs), spec.action_size))
        return (drawn * (job.method == "random")).astype(np.float32)

    with closing(loop.env) as env:
        return env.evaluate(act, loop.settings.eval.episodes, episode_seed(seed))["eval/score"]
