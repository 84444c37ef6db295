"""The audit on real files, and beside TRL."""

import gzip
import json
import os
from pathlib import Path

import datasets
import numpy as np
import pytest
import trl
from sklearn.metrics import roc_auc_score

import rlhf_lab
from rlhf_lab.denoisers.adaptive import Adaptive
from tests.helpers import command, public_data, read_csv
from tests.preferences import aim_log, aim_pairs, as_ranked, text_rows, write_arrays, write_lines

pytestmark = pytest.mark.slow


def shared(name):
    return Path(os.environ.get("RLHF_LAB_DATA", "")) / public_data(name)


def test_argument_votes_against_the_consensus():
    path = shared("argument_votes/votes.jsonl.gz")
    lines = gzip.decompress(path.read_bytes()).splitlines()
    given = np.array([json.loads(line)["winner"] for line in lines])
    agreed = np.array([row["winner"] for row in read_csv(path.with_name("consensus.csv"))])
    p_wrong = rlhf_lab.audit(path).p_wrong
    known = np.isin(agreed, ["a", "b"]) & ~np.isnan(p_wrong)
    assert known.sum() == 14_391
    assert roc_auc_score((given != agreed)[known], p_wrong[known]) > 0.985


def test_pandalm_is_read_with_options_alone(tmp_path):
    options = "--prompt instruction input --response-a response1 --response-b response2"
    options += " --winner annotator1 annotator2 annotator3 --a-wins 1 --b-wins 2 --tie 0"
    path = shared("pandalm/testset-v1.json")
    done = command("audit", path, "--out", tmp_path, "--max-tokens", 32, *options.split())
    assert done.returncode == 0, done.stderr
    assert len(read_csv(tmp_path / "labels.csv")) == 999
    people = read_csv(tmp_path / "annotators.csv")
    assert [0 < float(person["error_rate"]) < 0.1 for person in people] == [True] * 3


@pytest.mark.parametrize("kind", ["json", "csv", "parquet"])
def test_trl_trains_on_the_cleaned_file(kind, tiny, tmp_path):
    rows = list(map(as_ranked, text_rows(300, flipped=0.2)[0]))
    path = tmp_path / f"pairs.{kind}"
    if kind == "json":
        write_lines(path, rows)
    else:
        getattr(datasets.Dataset.from_list(rows), f"to_{kind}")(path)
    found = rlhf_lab.audit(path, tmp_path / "out", encoder=str(tiny / "encoder"))
    read = getattr(datasets.Dataset, f"from_{kind}")
    cleaned = read(str(tmp_path / f"out/cleaned.{kind}"), cache_dir=tmp_path / "cache")
    kept = [row for row, verdict in zip(rows, found.rows, strict=True) if not verdict["removed"]]
    assert cleaned.to_list() == kept != rows
    settings = trl.RewardConfig(
        tmp_path / "trl",
        max_steps=1,
        use_cpu=True,
        bf16=False,
        report_to="none",
        save_strategy="no",
    )
    trainer = trl.RewardTrainer(str(tiny / "causal"), settings, train_dataset=cleaned)
    assert (trainer.train().global_step, len(trainer.train_dataset)) == (1, len(kept))


@pytest.mark.parametrize("text", [True, False])
def test_adaptive_learns_from_the_checks_in_a_file(text, tiny, tmp_path, monkeypatch):
    if text:
        rows, truth = text_rows(200, flipped=0.2)[0], text_rows(40)[0]
        path = write_lines(tmp_path / "votes.jsonl", rows + [x | {"checked": True} for x in truth])
        task = ["env=text_preferences", f"env.path={path}", f"encoder.name={tiny / 'encoder'}"]
        task += ["steps=2"]
    else:
        noisy, truth = aim_pairs(200, rates=(0.2,))[0], aim_pairs(200)[0]
        arrays = {name: np.concatenate([x, truth[name][:40]]) for name, x in noisy.items()}
        path = write_arrays(tmp_path / "pairs.npz", arrays | {"checked": np.arange(240) >= 200})
        log = write_arrays(tmp_path / "log.npz", aim_log(400))
        task = ["env=offline", f"env.path={log}", f"annotator.path={path}", "steps=640"]
        task += ["labels.rounds=2"]
    anchored, loss = [], Adaptive.loss
    monkeypatch.setattr(
        Adaptive,
        "loss",
        lambda self, *batch: anchored.append(self.latest.uses_checks) or loss(self, *batch),
    )
    quiet = ["wandb.mode=disabled", f"hydra.run.dir={tmp_path / 'run'}"]
    result = rlhf_lab.train([*task, "reward_model=adaptive", *quiet])
    assert anchored[-1] and result.noise_rate_estimated == pytest.approx(0.2, abs=0.1)
