"""What users stored with release 0.1 opens whole.

Numbers are compared to within rounding, which differs between processors.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import rlhf_lab
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.keys import settings
from rlhf_lab.engine.folder import RunFolder, read_yaml
from rlhf_lab.migrations.configs import STEPS
from tests.helpers import command, read_csv, read_result, read_rows
from tests.release import runs_0_1
from tests.release.conftest import contents, lab, mostly_slow, same_draws
from tests.release.runs_0_1 import AUDIT, FINISHED, ON_TEXT, probe

RELEASE = "0.1"
KNOWN = json.loads(Path(__file__).with_name("known_0_1.json").read_text())
UPGRADE_STEPS = {
    "algo.copies": "algo.num_envs",
    "algo.rollout": "algo.n_steps",
    "algo.lam": "algo.gae_lambda",
    "algo.clip": "algo.clip_range",
    "algo.random_steps": "algo.learning_starts",
    "reward_model.max_updates": "reward_model.trainer.max_updates",
    "reward_model.max_passes": "reward_model.trainer.max_epochs",
    "labels.sampler": "sampler",
}


def today(command):
    return re.sub(r"[\w.]+(?==)", lambda key: UPGRADE_STEPS.get(key[0], key[0]), command)


RUNS = {name: today(command) for name, command in runs_0_1.RUNS.items()}
SWEEP = today(runs_0_1.SWEEP)
BUILT_IN = [name for name in RUNS if not name.startswith("own_")]
FOLDERS = [*(f"finished/{name}" for name in FINISHED), *(f"interrupted/{name}" for name in RUNS)]
pytestmark = pytest.mark.usefixtures("project")


def assert_acts_as(stage, name, folder, within=1e-4):
    known = KNOWN["runs"][name][stage]
    for kind, values in probe(name, folder).items():
        words = name in ON_TEXT and kind == "actions"
        assert values == (known[kind] if words else pytest.approx(known[kind], abs=within)), kind


def assert_ends_as_it_did(name, result):
    known = KNOWN["runs"][name]["result"]
    assert result.status == "finished"
    within = 1e-2 if name == "sac_adaptive" else 1e-4  # its sparse network amplifies rounding
    for key in "steps", "labels", "score", "initial_score":
        assert result[key] == pytest.approx(known[key], rel=within), key
    assert_acts_as("finished", name, result.folder, within)


@pytest.mark.parametrize("folder", mostly_slow(FOLDERS, *FOLDERS[: len(FINISHED)]))
@same_draws
def test_a_run_loads_and_is_scored_as_it_was_and_is_left_alone(folder):
    before, (stage, name) = contents(folder), folder.split("/")
    assert_acts_as(stage, name, folder)
    now, then = (
        float(re.search(r"Score (\S+)", text)[1])
        for text in (lab(f"eval {folder} --device cpu"), KNOWN["runs"][name][stage]["eval"])
    )
    assert now == pytest.approx(then, rel=2e-3)
    assert contents(folder) == before


@pytest.mark.parametrize("name", RUNS)
@same_draws
def test_an_interrupted_run_resumes_to_the_end_of_an_unbroken_one(name, capsys):
    earlier = read_rows(folder := f"interrupted/{name}")
    assert_ends_as_it_did(name, rlhf_lab.train([f"resume={folder}"]))
    assert "Resuming from step" in capsys.readouterr().out
    assert read_rows(folder)[: len(earlier)] == earlier


@pytest.mark.parametrize("name", mostly_slow(BUILT_IN, "awr_rime"))
@same_draws
def test_the_command_of_an_interrupted_run_goes_on_with_it(name, capsys):
    words = [*RUNS[name].split(), f"hydra.run.dir=interrupted/{name}"]
    assert_ends_as_it_did(name, rlhf_lab.train(words))
    assert "Resuming from step" in capsys.readouterr().out
    assert rlhf_lab.train(words).status == "finished"  # whatever it has now written, it knows
    assert "already finished" in capsys.readouterr().out


@pytest.mark.parametrize("name", FINISHED)
def test_the_command_of_a_finished_run_skips_it(name, capsys):
    before = contents(f"finished/{name}/checkpoint")
    result = rlhf_lab.train([*RUNS[name].split(), f"hydra.run.dir=finished/{name}"])
    assert "already finished" in capsys.readouterr().out
    assert result.weights_sha256 == KNOWN["runs"][name]["result"]["weights_sha256"]
    assert contents(f"finished/{name}/checkpoint") == before


@pytest.mark.parametrize(
    "change", ["algo.gae_lambda=0.6", "seed=1", "reward_model.threshold_alpha=0.9"]
)
def test_another_command_is_still_refused_the_folder(change):
    words = [*RUNS["awr_rime"].split(), change, "hydra.run.dir=finished/awr_rime"]
    with pytest.raises(rlhf_lab.LabError, match="different run"):
        rlhf_lab.train(words)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "steps"), [("awr_rime", 196), ("text_preferences", 5)])
def test_a_finished_run_takes_more_steps(name, steps):
    result = rlhf_lab.train([f"resume=finished/{name}", f"steps={steps}"])
    assert (result.status, result.steps) == ("finished", steps)


def test_a_sweep_is_reported_with_the_jobs_that_it_lacks():
    then = read_csv(Path("multirun/lam/summary.csv"))
    assert "also differ" not in lab("report multirun/lam")
    statuses = [row["status"] for row in read_csv(Path("multirun/lam/runs.csv"))]
    assert statuses == ["finished", "finished", "unfinished", "missing"]
    now = read_csv(Path("multirun/lam/summary.csv"))
    then = [{UPGRADE_STEPS.get(key, key): cell for key, cell in row.items()} for row in then]
    assert [{key: row[key] for key in then[0]} for row in now] == then


@pytest.mark.slow
@same_draws
def test_the_command_of_a_sweep_finishes_it_and_can_add_a_seed(project):
    kept = contents("multirun/lam/0/checkpoint")
    done = command("train", *SWEEP.replace("seed=1,2", "seed=1,2,3").split(), cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Resuming from step 98" in done.stdout and contents("multirun/lam/0/checkpoint") == kept
    scores = [read_result(f"multirun/lam/{job}")["score"] for job in range(4)]
    assert scores == pytest.approx(KNOWN["sweep"], rel=1e-4)
    lab("report multirun/lam")  # old and new jobs are seeds of one setting
    rows = read_csv(Path("multirun/lam/summary.csv"))
    assert [(row["algo.gae_lambda"], row["finished"]) for row in rows] == [
        ("0.5", "3"),
        ("0.9", "3"),
    ]


def test_runs_that_differ_in_an_old_key_are_told_apart():
    for name, value in ("low", "0.1"), ("high", "0.3"):  # as if from two files of the user's
        config = shutil.copytree("finished/awr_rime", Path("both", name)) / "run.yaml"
        config.write_text(config.read_text().replace("label_margin: 0.0", f"label_margin: {value}"))
    made = rlhf_lab.report("both", x="reward_model.trainer.label_smoothing")
    assert [row["reward_model.trainer.label_smoothing"] for row in made.summary] == [0.1, 0.3]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_stored_config_has_todays_keys(name):
    stored = settings(RunFolder(f"interrupted/{name}").read_config())
    new = settings(compose_request(RUNS[name].split()).config)
    # Few configs state these.
    old_defaults = {"encoder.reward_format", "encoder.mend_texts", "reward_model.net.endings"}
    assert stored.keys() - new.keys() <= old_defaults


def test_a_run_that_0_2_went_on_with_still_behaves_as_0_1_did():
    """Release 0.2 gave it format 2, and left its keys as they were."""
    folder = RunFolder("interrupted/awr_rime")
    direct, half = folder.read_config(), STEPS[1](read_yaml(folder.config)["config"])
    folder.config.write_text(yaml.safe_dump({"format": 2, "config": half}))
    assert folder.read_config() == direct
    assert direct["reward_model"]["trainer"]["lr_warmup_unit"] == "update"


def test_answers_are_exported_as_they_were():
    lab("labels interrupted/human --out again.npz")
    with np.load("data/answers.npz") as then, np.load("again.npz") as now:
        assert now["label"].tolist() == [0, 1, 0.5, 1]  # less one that was skipped and one undone
        for key in set(then) - {"format"}:
            np.testing.assert_array_equal(now[key], then[key], key)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("like", "words", "count"),
    [
        ("awr_rime", "annotator=file annotator.path=finished/awr_rime/labels.npz", 32),
        ("text_preferences", "env.path=finished/text_preferences/labels.jsonl", 38),
        ("text_preferences", "env.path=audit/cleaned.jsonl", 49),
    ],
)
def test_exported_labels_train_a_new_run(like, words, count):
    result = rlhf_lab.train([*RUNS[like].split(), *words.split(), "hydra.run.dir=new"])
    assert (result.status, result.labels) == ("finished", count)


@pytest.mark.slow
def test_an_audit_is_made_again_in_its_folder_with_all_that_it_had():
    then = json.loads(Path("audit/audit.json").read_text()), read_csv(Path("audit/labels.csv"))
    lab(f"audit {AUDIT}")
    now = json.loads(Path("audit/audit.json").read_text()), read_csv(Path("audit/labels.csv"))
    assert then[0].keys() <= now[0].keys() and then[1][0].keys() <= now[1][0].keys()
    assert sorted(row["row"] for row in now[1]) == sorted(row["row"] for row in then[1])
