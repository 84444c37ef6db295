"""Measures the cases of a suite that have no result yet, and prints the suite's tables."""

import argparse
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import pages, store, suite


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", choices=suite.names())
    add("cases", nargs="*", metavar="CASE", help="names, or patterns like 'walker*' (default: all)")
    add("--seeds", type=int, nargs="+", help="only these of a case's seeds")
    add("--again", action="store_true", help="also replace the results of other commits")
    add("--out", type=Path, default=store.FOLDER, help="another folder of results, for a trial")
    add("--list", action="store_true", help="name the cases that would run, and run nothing")
    add("--tables", action="store_true", help="print the tables, and run nothing")
    add(
        "--docs",
        action="store_true",
        help="make the docs' tables and figures from the stored results",
    )
    return parser


def measure(chosen: suite.Suite, results: store.Results, arguments: argparse.Namespace) -> None:
    commit, processor = store.commit(), store.processor()
    patterns, matched = arguments.cases or ["*"], set()
    for case in chosen.cases(results):
        matching = {pattern for pattern in patterns if fnmatchcase(case.name, pattern)}
        if not matching or case.seed not in (arguments.seeds or [case.seed]):
            continue
        matched |= matching
        stored = results.stored.get((case.name, case.seed))
        if stored and (stored.commit == commit or not arguments.again):
            continue
        print(f"{case.name}, seed {case.seed}", flush=True)
        if not arguments.list:
            measures = case.measure(case.seed)
            results.add(store.Result(case.name, case.seed, commit, processor, measures))
            print(f"  {measures}", flush=True)
    if unmatched := [pattern for pattern in patterns if pattern not in matched]:
        seeds = " with those seeds" if arguments.seeds else ""
        raise SystemExit(f"{arguments.suite} has no case {', '.join(unmatched)}{seeds}.")


def main(words: Sequence[str] | None = None) -> None:
    arguments = parser().parse_args(words)
    if arguments.suite:
        chosen, results = suite.load(arguments.suite), store.Results(arguments.suite, arguments.out)
        try:
            if not arguments.tables:
                measure(chosen, results, arguments)
        except store.NotMeasured as missing:
            print(f"The further cases are tuned on others. First measure {missing}.")
        for table in chosen.TABLES if results.stored and not arguments.list else []:
            try:
                print(f"\n{table(results)}")
            except store.NotMeasured as missing:
                print(f"\nThe table {table.__name__} still needs {missing}.")
    elif not arguments.docs:
        parser().error("name a suite, or give --docs")
    if arguments.docs:
        pages.write()


if __name__ == "__main__":
    main()
