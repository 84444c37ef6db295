"""Runs jobs, and keeps a row for each in a CSV file. A job that has a row is not run again."""

import csv
import logging
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing
from dataclasses import asdict, astuple, fields
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from robustness.grid import FLOORS, Job

from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check
from rlhf_lab.core.files import write_csv
from rlhf_lab.engine.evaluation import episode_seed
from rlhf_lab.engine.hardware import pick_device, threads
from rlhf_lab.engine.online import OnlineLoop

MEASURES = {
    "score": "eval/score",
    "correlation": "reward/correlation",
    "rate": "labels/noise_rate_true",
    "estimated_rate": "labels/noise_rate_estimated",
}
Row = dict[str, float]


def build(job: Job, device: str = "cpu") -> OnlineLoop:
    config = compose_request(job.overrides()).config
    return OnlineLoop(Builder(config, pick_device(device)), check(config))


def run(job: Job, device: str) -> Row:
    """The loop of any run, without its folder. `seconds` is the CPU time of training."""
    logging.disable(logging.WARNING)
    with threads(1):
        loop, started = build(job, device), time.process_time()
        if job.method in FLOORS:
            return {"score": round(_untrained(loop, job), 3)}
        while not loop.clock.done:
            loop.iterate()
        row = {"seconds": round(time.process_time() - started, 1)}
        final = loop.final_evaluation()
    loop.env.close()
    row |= {name: round(final[key], 3) for name, key in MEASURES.items() if key in final}
    estimate = loop.learner.noise_estimate() if loop.learner else None
    if estimate and len(rates := estimate[1]) > 1:
        row |= {"worst_annotator": int(rates.argmax()), "worst_rate": round(float(rates.max()), 3)}
    return row


def _untrained(loop: OnlineLoop, job: Job) -> float:
    spec, rng = loop.env.spec, np.random.default_rng(job.seed)

    def act(obs: np.ndarray) -> np.ndarray:
        drawn = rng.uniform(spec.low, spec.high, (len(obs), spec.action_size))
        return (drawn * (job.method == "random")).astype(np.float32)

    with closing(loop.env) as env:
        return env.evaluate(act, loop.settings.eval.episodes, episode_seed(job.seed))["eval/score"]


class Record:
    def __init__(self, path: Path, device: str = "cpu") -> None:
        self.path, self.device = path, device
        self.rows: dict[Job, Row] = {}
        for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
            task, method, settings, noise, seed = (row.pop(field.name) for field in fields(Job))
            job = Job(task, method, settings, noise, int(seed))
            self.rows[job] = {name: float(value) for name, value in row.items() if value}

    def complete(self, jobs: Iterable[Job], measure: Callable[[Job, str], Row] = run) -> None:
        missing = [job for job in dict.fromkeys(jobs) if job not in self.rows]
        pool = ProcessPoolExecutor(os.cpu_count(), get_context("spawn"))
        try:
            pending = {pool.submit(measure, job, self.device): job for job in missing}
            for count, done in enumerate(as_completed(pending), 1):
                job = pending[done]
                self.rows[job] = done.result()
                self._write()
                print(f"{count}/{len(missing)} {job}: {self.rows[job]['score']}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)

    def _write(self) -> None:
        columns = dict.fromkeys(sorted({name for row in self.rows.values() for name in row}), "")
        jobs = sorted(self.rows, key=astuple)
        write_csv(self.path, [asdict(job) | columns | self.rows[job] for job in jobs])
