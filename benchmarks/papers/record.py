"""Runs a job, and keeps a row for it in a CSV file."""

import csv
import json
import sys
import tempfile
from pathlib import Path

from papers.plan import Job
from runs import ROOT, timed

from rlhf_lab.core.files import write_csv

MEASURES = "score", "success_rate", "initial_score", "reward_correlation", "labels", "steps"
Rows = dict[Job, dict[str, float]]


def read(path: Path) -> Rows:
    rows: Rows = {}
    for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
        job = Job(row.pop("task"), row.pop("method"), int(row.pop("seed")))
        rows[job] = {name: json.loads(value) for name, value in row.items() if value}
    return rows


def add(path: Path, job: Job, measured: dict[str, float]) -> None:
    rows, columns = read(path) | {job: measured}, [*MEASURES, "cpu_seconds"]
    blank = dict.fromkeys(columns, "")
    write_csv(path, [job._asdict() | blank | rows[job] for job in sorted(rows)])


def run(job: Job) -> dict[str, float]:
    """`cpu_seconds` is of the whole process, with its start-up and its evaluations."""
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, str(ROOT / "train.py"), *job.overrides()]
        cost = timed([*words, f"hydra.run.dir={folder}"], {"OMP_NUM_THREADS": "1"})
        result = json.loads(Path(folder, "result.json").read_text())
    measured = {name: round(result[name], 3) for name in MEASURES if result[name] is not None}
    return measured | {"cpu_seconds": round(cost["cpu_seconds"])}
