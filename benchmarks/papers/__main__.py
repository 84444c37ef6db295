"""`python -m papers`, from `benchmarks/`. A run that has a row in runs.csv is not repeated."""

import argparse
from pathlib import Path

from papers import record, report
from papers.plan import METHODS, TASKS, jobs

from rlhf_lab.core.files import write_bytes

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[*TASKS])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[*METHODS])
    parser.add_argument("--seeds", nargs="+", type=int, help="default: all that are planned")
    parser.add_argument("--report", action="store_true", help="run nothing")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent,
        help="the default holds the documented runs; name an empty folder to run them again",
    )
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "runs.csv"
    for job in [] if arguments.report else jobs():
        chosen = job.task in arguments.tasks and job.method in arguments.methods
        if chosen and job.seed in (arguments.seeds or [job.seed]) and job not in record.read(path):
            print("Running {}, {}, seed {}.".format(*job), flush=True)
            record.add(path, job, record.run(job))
    rows = record.read(path)
    print(*report.table(rows), f"\n{len(rows)} of {len(jobs())} runs have finished.", sep="\n")
    if picture := report.figure(rows):
        write_bytes(arguments.out / "figure.png", picture)
