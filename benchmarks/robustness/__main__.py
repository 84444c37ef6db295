"""`python -m robustness [STAGE ...]`, from `benchmarks/`. It goes on from where it was stopped."""

import argparse
from pathlib import Path

from robustness.plan import reported, tune
from robustness.record import Record

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=Path, default=Path(__file__).with_name("runs.csv"))
    arguments = parser.parse_args()
    record = Record(arguments.runs)
    record.complete(reported(tune(record)))
