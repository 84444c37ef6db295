"""An audit's checks and files reach every kind of training."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from datasets import Dataset

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.core.files import write_csv
from tests.helpers import read_csv, train
from tests.preferences import aim_log, aim_pairs, as_ranked, text_rows, write_arrays, write_lines
from tests.trl_task import THEIRS, trainer

ROWS, WRONG = text_rows(120, flipped=0.2)


@pytest.fixture(scope="module")
def audited(tiny, tmp_path_factory):
    """Its 40 checks are typed in, and the audit has yet to read half of them."""
    folder = tmp_path_factory.mktemp("my data")
    path = write_lines(folder / "votes.jsonl", map(as_ranked, ROWS))
    options = {"encoder": str(tiny / "encoder"), "out": folder / "audit"}
    lines = rlhf_lab.audit(path, propose=40, **options).to_check
    answers = [x | {"winner": "ab"["bad" in x["response_a"]]} for x in lines]
    found = rlhf_lab.audit(path, checked=answers[:20], **options)
    write_csv(folder / "audit/to_check.csv", answers)
    return found, folder, [line["row"] for line in lines]


def test_the_printed_command_trains_with_the_checks_and_says_how_many(
    audited, tiny, tmp_path, capsys
):
    program, verb, task, *words = shlex.split(audited[0].train_command)
    assert (program, verb, task) == ("rlhf-lab", "train", "env=chat")
    quick = f"encoder.name={tiny / 'encoder'}", "steps=1", "labels.budget=null"
    result = train(tmp_path, "env=text_preferences", *words, *quick)
    said = capsys.readouterr().out
    assert "Using 40 checks" in said and f"{result.checks} of them checks" in said
    assert 20 < result.checks <= 40


@pytest.mark.parametrize("name", ["audit", "audit/to_check.csv"])
def test_a_trl_trainer_takes_the_folder_and_its_proof_of_the_rate(audited, name, tmp_path):
    _, folder, rows = audited
    data = Dataset.from_list([as_ranked(row) for row in ROWS[::-1]])
    made = trainer("dpo", data, tmp_path, {"max_steps": 1}, checked=folder / name)
    made.train()
    assert (made.p_wrong[::-1][rows] == WRONG[rows]).all() and len(made.p_wrong) == 120
    low, high = made.noise_rate_interval
    assert made.denoiser.latest.basis == "checks" and low < WRONG.mean() < high


@pytest.mark.parametrize("kind", ["dpo", "reward"])
@pytest.mark.parametrize("name", ["soft_labels", "corrected"])
def test_the_exports_load_into_trls_trainers_and_ours(audited, kind, name, tmp_path):
    data = Dataset.from_json(str(audited[1] / f"audit/{name}.jsonl"), cache_dir=tmp_path)
    assert trainer(kind, data, tmp_path, {"max_steps": 1}, classes=THEIRS).train().global_step
    ours = trainer(kind, data, tmp_path, {"max_steps": 1}, denoiser="bradley_terry")
    assert ours.train().global_step
    assert ours.reviewer.votes.labels.vetted.sum() == 20


def test_our_trainers_take_two_responses_and_a_winner(tmp_path):
    rows = [row | {"checked": at < 5} for at, row in enumerate(ROWS)]
    own, ranked = (
        trainer("reward", Dataset.from_list(data), tmp_path)
        for data in (rows, [as_ranked(row) | {"checked": row["checked"]} for row in rows])
    )
    assert np.array_equal(own.p_wrong, ranked.p_wrong) and not own.p_wrong[:5].any()


def test_trajectories_checks_reach_fit_reward_and_an_offline_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays, wrong = aim_pairs(19, rates=(0.3,))
    lines = rlhf_lab.audit(write_arrays("pairs.npz", arrays), "audit", propose=12).to_check
    data = rlhf_lab.Preferences.load("pairs.npz")
    with pytest.raises(LabError, match="no answers yet"):
        rlhf_lab.fit_reward(data, checked="audit")
    right, rows = arrays["label"].astype(bool) ^ wrong, [line["row"] for line in lines]
    answers = [x | {"winner": "ab"[int(right[x["row"]])]} for x in lines]
    write_csv(Path("audit/to_check.csv"), answers)
    reward = rlhf_lab.fit_reward(data, checked="audit", rounds=1)
    assert (reward.p_wrong[rows] == wrong[rows]).all() and "95% interval" in reward.noise_summary

    log = write_arrays("log.npz", aim_log(100))
    task = "env=offline", f"env.path={log}", "annotator.path=pairs.npz", "labels.budget=null"
    assert train(tmp_path / "run", *task, "env.checked=audit", "steps=100").checks == 12
    assert len(read_csv(tmp_path / "run/suspects.csv")) == 19
    rlhf_lab.audit("pairs.npz", "audit", checked=dict.fromkeys(range(19), "a"))
    longer = rlhf_lab.train([f"resume={tmp_path / 'run'}", "steps=200"])
    assert (longer.checks, longer.status) == (12, "finished")
