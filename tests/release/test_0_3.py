"""An audit, a ranking and a tuning of release 0.3 open whole. `make_0_3.py` says what they hold."""

import json
from pathlib import Path

import pytest

from tests.helpers import command, read_csv
from tests.release.conftest import known_of, lab
from tests.release.runs_0_3 import AUDIT, RANK, TUNE

RELEASE = "0.3"
pytestmark = pytest.mark.usefixtures("project")


@pytest.mark.parametrize(("folder", "line"), [("audit", AUDIT), ("ranking", RANK)])
def test_it_is_made_again_with_every_check(folder, line):
    record, known = Path(folder, f"{folder}.json"), known_of(RELEASE)[folder]
    then = json.loads(record.read_text())
    lab(line)
    now = read_csv(Path(folder, "all_checks.csv"))
    assert [{key: check[key] for key in known[0]} for check in now] == known
    assert then.keys() <= json.loads(record.read_text()).keys()


@pytest.mark.slow
def test_a_tuning_keeps_its_winner_for_another_test_seed(project):
    then = json.loads((record := Path("multirun/tuned/tuning.json")).read_text())
    done = command(*f"{TUNE},2".split(), cwd=project)
    assert done.returncode == 0, done.stderr
    assert json.loads(record.read_text())["methods"] == then["methods"]
    runs = read_csv(Path("multirun/tuned/runs.csv"))
    assert [(run["seed"], run["status"]) for run in runs] == [("1", "finished"), ("2", "finished")]
