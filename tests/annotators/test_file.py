"""Control from a file of preferences, with a simulator and without."""

import numpy as np
import pytest

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands.evaluate import rescore
from tests.engine.test_resume import assert_same_run, crash_at, resume
from tests.helpers import make_loop, quick, read_csv, toy, train
from tests.preferences import aim_log, aim_pairs, write_arrays
from tests.toys import Aim

LEARNING = "steps=3000", "algo.num_envs=20", "algo.n_steps=10", "algo.policy_updates=25"
LEARNING += "algo.gamma=0.1", "labels.budget=null", "eval.episodes=30", "algo.batch_size=128"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    pairs = write_arrays(folder / "pairs.npz", aim_pairs(600, rates=(0.15,))[0])
    log = write_arrays(folder / "log.npz", aim_log(2000))
    return {
        "online": [*toy(), "annotator=file", f"annotator.path={pairs}"],
        "offline": ["env=offline", f"env.path={log}", f"annotator.path={pairs}"],
    }


def test_a_control_run_learns_from_the_file(files, tmp_path):
    run = train(tmp_path, *files["online"], *LEARNING)
    assert (run.labels, run.noise_model, run.noise_rate_true) == (600, "none", None)
    assert run.reward_correlation > 0.8 and run.score > -1


def test_an_offline_run_improves_on_its_log_with_no_simulator(files, tmp_path):
    run = train(tmp_path, *files["offline"], *LEARNING)
    assert (run.status, run.score, run.reward_correlation) == ("finished", None, None)
    policy = rlhf_lab.load_policy(run)
    assert [policy.act([x])[0] for x in (-0.5, 0.5)] == pytest.approx([11, 13], abs=0.5)
    with pytest.raises(LabError, match=r"no env\.id"):
        rescore(tmp_path)


def test_a_simulator_only_scores_an_offline_run(files, tmp_path, monkeypatch):
    steps, step = [], Aim.step
    monkeypatch.setattr(Aim, "step", lambda self, action: steps.append(1) or step(self, action))
    run = train(tmp_path, *files["offline"], *LEARNING, toy()[1], "eval.times=0")
    assert run.score > -1 > run.initial_score
    assert len(steps) == 2 * 30 * 10


@pytest.mark.parametrize("kind", ["online", "offline"])
def test_a_broken_run_resumes_exactly(files, kind, tmp_path):
    settings = *files[kind], "noise_model=flip"
    train(tmp_path / "whole", *settings)
    crash_at(140, tmp_path / "broken", *settings)
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_a_runs_own_labels_serve_another_and_planted_flips_are_known(tmp_path):
    first = train(tmp_path / "first", *toy("Pick"), "noise_model=none", "labels.budget=400")
    reuse = "annotator=file", f"annotator.path={first.folder / 'labels.npz'}", "labels.budget=null"
    second = train(tmp_path / "second", *toy("Pick"), *reuse, "noise_model=flip")
    assert second.labels == 400
    assert second.noise_rate_true == pytest.approx(0.2, abs=0.07)
    ties = [(np.load(run.folder / "labels.npz")["label"] == 0.5).sum() for run in (first, second)]
    assert ties[0] == ties[1] > 0


@pytest.mark.parametrize(
    ("kind", "override", "message"),
    [
        ("online", "noise_model.rate=0.1", "add noise_model=flip"),
        ("online", "noise_model=myopic", "annotator=scripted"),
        ("online", "annotator.path=null", "annotator.path needs a value"),
        ("online", "env.id=Pendulum-v1", "width"),
        ("offline", "algo=ppo", "algo=awr"),
        ("offline", "reward_model=pebble", "reward_model=rime"),
        ("offline", "reward_model=env", "true rewards"),
    ],
)
def test_what_cannot_work_is_refused(files, kind, override, message):
    with pytest.raises(LabError, match=message):
        make_loop(quick(*files[kind], override))


def test_a_run_keeps_the_annotators_names_and_notices_another_file(tmp_path):
    arrays = aim_pairs(40, rates=(0, 0))[0] | {"annotator": ["Zoë"] * 30 + ["Ada"] * 10}
    path, run = write_arrays(tmp_path / "a.npz", arrays), tmp_path / "run"
    own = "annotator=file", f"annotator.path={path}", "labels.budget=null", "labels.rounds=1"
    train(run, *toy(), *own, "reward_model=adaptive")
    counts = {row["annotator"]: row["labels"] for row in read_csv(run / "annotators.csv")}
    assert counts == {"Zoë": "30", "Ada": "10"}
    train(tmp_path / "plain", *toy(), *own, "reward_model=bradley_terry")
    assert {row["annotator"] for row in read_csv(tmp_path / "plain/suspects.csv")} == {*counts}
    assert sorted(np.load(run / "labels.npz")["annotator"]) == sorted(arrays["annotator"])
    write_arrays(path, arrays | {"label": 1 - arrays["label"]})
    with pytest.raises(LabError, match=r"annotator\.path has changed"):
        resume(run, "steps=600")


def test_only_the_files_first_rows_are_vetted(tmp_path):
    arrays = aim_pairs(6)[0] | {"label": [0, np.nan, np.nan, 1, 0, 1]}
    own = f"annotator.path={write_arrays(tmp_path / 'a.npz', arrays)}", "annotator.vetted=3"
    assert make_loop(quick(*toy(), "annotator=file", *own)).annotator.corpus.vetted.sum() == 1


def test_soft_labels_in_a_file_reach_the_learner(tmp_path):
    arrays = aim_pairs(4)[0] | {"label": [0.9, 0.25, 0.5, 1]}
    path = write_arrays(tmp_path / "soft.npz", arrays)
    annotator = make_loop(quick(*toy(), "annotator=file", f"annotator.path={path}")).annotator
    annotator.recall(None)
    given = annotator.collect().target[:, 0, 1].sort().values
    assert given.tolist() == pytest.approx([0.25, 0.5, 0.9, 1])
