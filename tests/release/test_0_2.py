"""An audit, a reward and a sweep of release 0.2 open whole. `make_0_2.py` made them."""

import json
from pathlib import Path

import pytest

import rlhf_lab
from rlhf_lab.data.answers import AnswerLog
from tests.helpers import read_csv, train
from tests.labelling import reviewing
from tests.release.conftest import known_of, lab

RELEASE = "0.2"
CHECKS = known_of(RELEASE)["checks"]
pytestmark = pytest.mark.usefixtures("project")


def checks():
    return {line["row"]: line["winner"] for line in read_csv(Path("audit/all_checks.csv"))}


def test_a_sweep_in_the_default_folder_has_no_jobs_that_never_were():
    (manifest,) = Path("multirun").glob("*/*/sweep.json")
    assert all(job["folder"].startswith("..") for job in json.loads(manifest.read_text())["jobs"])
    assert [run["status"] for run in rlhf_lab.report(manifest.parent).runs] == ["finished"] * 2


def test_an_audit_is_made_again_with_its_checks_and_those_typed_in_since():
    then = json.loads(Path("audit/audit.json").read_text())
    lab("audit data/votes.jsonl --encoder data/encoder --out audit --device cpu")
    assert checks().items() >= (CHECKS["taken_in"] | CHECKS["only_in_table"]).items()
    assert then.keys() <= json.loads(Path("audit/audit.json").read_text()).keys()
    assert sum(line["note"] == "sure" for line in read_csv(Path("audit/to_check.csv"))) == 9


def test_a_review_that_was_killed_gives_the_audit_its_answers(caplog):
    (path,) = Path("audit").glob("review-*.sqlite")
    assert [one.annotator for one in AnswerLog(path).labelled()] == ["Ada"] * 6 + ["José"] * 4
    reviewing(Path("audit"), caplog, lambda url: "Ctrl-C")
    assert checks() == CHECKS["taken_in"] | CHECKS["only_in_table"] | CHECKS["only_in_review"]


def test_a_new_run_starts_from_a_reward_that_knew_no_endings():
    sizes = "reward_net=mlp", "reward_model.net.hidden=[8]", "steps=56"
    run = train("new", "env=cartpole", "init.reward=interrupted/cartpole", *sizes)
    assert run.status == "finished" and rlhf_lab.load_reward("new").reward().knows_endings
