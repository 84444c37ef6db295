"""What users stored with release 0.2 opens whole. `make_0_2.py` says what that is."""

import json
from pathlib import Path

import pytest

import rlhf_lab
from rlhf_lab.data.answers import AnswerLog
from rlhf_lab.engine.folder import RunFolder
from tests.helpers import command, read_csv, read_result, read_rows, train
from tests.labelling import reviewing
from tests.release.conftest import contents, lab, mostly_slow, same_draws
from tests.release.runs_0_2 import REWARDS, RUNS, SWEEP, probe

RELEASE = "0.2"
KNOWN = json.loads(Path(__file__).with_name("known_0_2.json").read_text())
CHECKS = KNOWN["checks"]
pytestmark = pytest.mark.usefixtures("project")


def assert_acts_as(known, name, folder):
    before = contents(folder)
    assert probe(name, folder) == {key: pytest.approx(x, abs=1e-4) for key, x in known.items()}
    assert contents(folder) == before


def checks():
    return {line["row"]: line["winner"] for line in read_csv(Path("audit/all_checks.csv"))}


@pytest.mark.parametrize("name", [name for name in RUNS if name != "chat"])
def test_a_run_loads_as_it_was(name):
    assert_acts_as(KNOWN["runs"][name]["interrupted"], name, f"interrupted/{name}")


@pytest.mark.parametrize("name", REWARDS)
def test_a_saved_reward_pays_what_it_did(name):
    assert_acts_as(KNOWN["rewards"][name], name, f"rewards/{name}")


@pytest.mark.parametrize("name", RUNS)
@same_draws
def test_an_interrupted_run_resumes_to_the_end_of_an_unbroken_one(name, capsys):
    earlier, known = read_rows(folder := f"interrupted/{name}"), KNOWN["runs"][name]["result"]
    result = rlhf_lab.train([f"resume={folder}"])
    assert f"Resuming from step {earlier[-1]['step']}." in capsys.readouterr().out
    assert read_rows(folder)[: len(earlier)] == earlier
    assert result.status == "finished"
    for key in "steps", "labels", "initial_score", "score", "noise_rate_true":
        assert result[key] == (known[key] and pytest.approx(known[key], rel=1e-2)), key


@pytest.mark.parametrize("name", mostly_slow(RUNS, "own_parts"))
def test_the_command_of_an_interrupted_run_goes_on_with_it(name, capsys):
    words = [*RUNS[name].split(), f"hydra.run.dir=interrupted/{name}"]
    assert rlhf_lab.train(words).status == "finished"
    assert "Resuming from step" in capsys.readouterr().out
    assert RunFolder(Path("interrupted", name)).read_config()["compile"] is False
    with pytest.raises(rlhf_lab.LabError, match=r"differs in eval\.times"):
        rlhf_lab.train([word for word in words if word != "eval.times=1"])


def test_a_sweep_is_reported_with_the_jobs_that_it_lacks():
    then = read_csv(Path("multirun/lam/summary.csv"))
    lab("report multirun/lam")
    statuses = [row["status"] for row in read_csv(Path("multirun/lam/runs.csv"))]
    assert statuses == ["finished", "finished", "unfinished", "missing"]
    now = read_csv(Path("multirun/lam/summary.csv"))
    assert [{key: row[key] for key in then[0]} for row in now] == then


@pytest.mark.slow
@same_draws
def test_the_command_of_a_sweep_finishes_it(project):
    done = command("train", *SWEEP.split(), cwd=project)
    assert done.returncode == 0 and "Resuming from step 98" in done.stdout, done.stderr
    scores = [read_result(f"multirun/lam/{job}")["score"] for job in range(4)]
    assert scores == pytest.approx(KNOWN["sweep"], rel=1e-4)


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
