"""The runs, sweeps and rewards of each release since 0.2 open whole, and go on."""

from pathlib import Path

import pytest

import rlhf_lab
from rlhf_lab.engine.folder import RunFolder
from tests.helpers import command, read_csv, read_result, read_rows
from tests.release import runs_0_2, runs_0_3
from tests.release.conftest import contents, known_of, lab, same_draws
from tests.release.runs_0_2 import REWARDS, SWEEP, probe

RUNS = {"0.2": runs_0_2.RUNS, "0.3": runs_0_3.RUNS}
pytestmark = pytest.mark.usefixtures("project")
each_release = pytest.mark.parametrize("release", RUNS)


def each_run(*quick, but=None):
    """Those that are not named as `quick` are in the slow tier."""
    cases = [
        pytest.param(release, name, marks=[] if name in quick else pytest.mark.slow)
        for release, names in RUNS.items()
        for name in names
        if name != but
    ]
    return pytest.mark.parametrize(("release", "name"), cases)


def assert_acts_as(known, name, folder):
    before = contents(folder)
    assert probe(name, folder) == {key: pytest.approx(x, abs=1e-4) for key, x in known.items()}
    assert contents(folder) == before


@each_run("online", "cartpole", "sac", "own_parts", "offline", "text", but="chat")
def test_a_run_loads_as_it_was(release, name):
    assert_acts_as(known_of(release)["runs"][name]["interrupted"], name, f"interrupted/{name}")


@each_release
@pytest.mark.parametrize("name", REWARDS)
def test_a_saved_reward_pays_what_it_did(release, name):
    assert_acts_as(known_of(release)["rewards"][name], name, f"rewards/{name}")


@each_run("online", "cartpole", "sac")
@same_draws
def test_an_interrupted_run_resumes_to_the_end_of_an_unbroken_one(release, name, capsys):
    earlier = read_rows(folder := f"interrupted/{name}")
    result = rlhf_lab.train([f"resume={folder}"])
    assert f"Resuming from step {earlier[-1]['step']}." in capsys.readouterr().out
    assert read_rows(folder)[: len(earlier)] == earlier
    assert result.status == "finished"
    known = known_of(release)["runs"][name]["result"]
    for key in "steps", "labels", "initial_score", "score", "noise_rate_true":
        assert result[key] == (known[key] and pytest.approx(known[key], rel=1e-2)), key


@each_run("own_parts")
def test_the_command_of_an_interrupted_run_goes_on_with_it(release, name, capsys):
    words = [*RUNS[release][name].split(), f"hydra.run.dir=interrupted/{name}"]
    assert rlhf_lab.train(words).status == "finished"
    assert "Resuming from step" in capsys.readouterr().out
    began_with = False if release == "0.2" else "auto"
    assert RunFolder(Path("interrupted", name)).read_config()["compile"] == began_with
    with pytest.raises(rlhf_lab.LabError, match=r"differs in eval\.times"):
        rlhf_lab.train([word for word in words if word != "eval.times=1"])


@each_release
def test_a_sweep_is_reported_with_the_jobs_that_it_lacks():
    then = read_csv(Path("multirun/lam/summary.csv"))
    lab("report multirun/lam")
    statuses = [row["status"] for row in read_csv(Path("multirun/lam/runs.csv"))]
    assert statuses == ["finished", "finished", "unfinished", "missing"]
    now = read_csv(Path("multirun/lam/summary.csv"))
    assert [{key: row[key] for key in then[0]} for row in now] == then


@each_release
@pytest.mark.slow
@same_draws
def test_the_command_of_a_sweep_finishes_it(release, project):
    done = command("train", *SWEEP.split(), cwd=project)
    assert done.returncode == 0 and "Resuming from step 98" in done.stdout, done.stderr
    scores = [read_result(f"multirun/lam/{job}")["score"] for job in range(4)]
    assert scores == pytest.approx(known_of(release)["sweep"], rel=1e-4)
