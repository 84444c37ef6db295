"""Makes the folder `0.3/`, which stands for a user's, with release 0.3: commit c1208c4.

    git worktree add ../release-0.3 c1208c4
    PYTHONPATH=../release-0.3 python tests/release/make_0_3.py

It has what `make_0_2.py` makes, with a run of the fast SAC, a ranking and a tuning besides. The
audit and the ranking each proposed 24 checks. `known_0_3.json` lists the answers. Twelve are in
`all_checks.csv`, and the rest only in the log of a killed review, or typed into `to_check.csv`.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

from make_0_2 import documented, make_data, make_rewards, make_runs, make_sweep
from making import HERE, copy_examples, run, shrink
from runs_0_3 import AUDIT, RANK, RUNS, TUNE

from rlhf_lab.commands import review
from rlhf_lab.core.files import write_csv
from tests.helpers import read_csv
from tests.preferences import write_lines

PROJECT = HERE / "0.3"
MODELS = "base", "tuned", "large"


def make_battles(votes):
    """The same votes. The models go by the prompt, so that a pair stays one battle."""

    def models(vote):
        first = len(vote["prompt"]) % len(MODELS)
        return {"model_a": MODELS[first], "model_b": MODELS[first - 1]}

    write_lines(Path("data/battles.jsonl"), [vote | models(vote) for vote in votes])


def type_in(folder, count):
    lines = read_csv(table := folder / "to_check.csv")
    for line in [line for line in lines if not line["winner"]][-count:]:
        line["winner"] = "b" if "bad" in line["response_a"] else "a"
    write_csv(table, lines)


def reviewed(folder, name, count, killed=False):
    """That many answers. Then one is undone, and its question is skipped."""

    def ask(answers, *_):
        *numbers, last = answers.open_questions()[: count + 1]
        for number in numbers:
            answers.answer(
                number, name, float("bad" in answers.question(number).texts["response_a"])
            )
        answers.answer(last, name, 0.5)
        answers.undo(name)
        answers.answer(last, name, None)
        if killed:
            raise SystemExit

    with patch.object(review, "_ask", ask), suppress(SystemExit):
        review.review(folder)


def make_checks(command, folder):
    run(f"{command} --propose 24")
    type_in(folder, 6)
    reviewed(folder, "Ada", 6)
    reviewed(folder, "José", 4, killed=True)
    type_in(folder, 3)
    taken_in = read_csv(folder / "all_checks.csv")
    shutil.copytree(folder, "kept")
    run(command)
    every = read_csv(folder / "all_checks.csv")
    shutil.rmtree(folder)
    Path("kept").rename(folder)
    assert len(taken_in) == 12 < len(every)
    return [{key: line[key] for key in ("item_id", "winner", "reviewer")} for line in every]


if __name__ == "__main__":
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir()
    sys.path.append(str(PROJECT))
    with chdir(PROJECT), tempfile.TemporaryDirectory() as cache:
        os.environ["RLHF_LAB_CACHE"] = cache
        copy_examples()
        make_battles(make_data())
        known = {"audit": make_checks(AUDIT, Path("audit"))}
        known |= {"ranking": make_checks(RANK, Path("ranking")), "rewards": make_rewards()}
        known |= {"runs": make_runs(RUNS), "sweep": make_sweep()}
        run(TUNE)
        shrink(PROJECT)
    noted = json.dumps(known, indent=1).replace(str(PROJECT), "/project")
    (HERE / "known_0_3.json").write_text(noted + "\n")
    (HERE / "docs_0_3.json").write_text(json.dumps(documented(), indent=1) + "\n")
