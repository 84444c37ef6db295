"""`python -m robustness [STAGE ...]`, from `benchmarks/`. It goes on from where it was stopped."""

import argparse
from pathlib import Path

from robustness import grid, losses, real, report
from robustness.plan import reported, tune
from robustness.record import Record

STAGES = "simulated", "losses", "real", "report"

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent,
        help="the default holds the documented runs; name an empty folder to run them again",
    )
    parser.add_argument(
        "--tasks", nargs="+", choices=grid.TASKS, default=[*grid.TASKS], help="for the losses stage"
    )
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    stages, out = arguments.stages or STAGES, arguments.out
    if unknown := {*stages} - {*STAGES}:
        parser.error(f"no such stage: {', '.join(unknown)}")
    out.mkdir(parents=True, exist_ok=True)
    simulated, people = (Record(out / name, arguments.device) for name in ("runs.csv", "real.csv"))
    if "simulated" in stages:
        simulated.complete(reported(tune(simulated)))
    if "losses" in stages:
        losses.complete(simulated, tune(simulated), arguments.tasks)
    if "real" in stages:
        people.complete(real.jobs(), real.run)
    if "report" in stages:
        print(report.write(simulated, people, out / "figure.png"))
