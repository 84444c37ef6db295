"""Checks, outside opinions and classes, through the audit as it is called."""

import json
import os
import random
import re
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.auditing import command, models
from rlhf_lab.auditing.features import trajectory_features
from rlhf_lab.commands import parser
from rlhf_lab.core.files import write_csv
from tests.helpers import read_csv
from tests.mock_endpoint import endpoint
from tests.preferences import aim_pairs, text_rows, write_arrays, write_lines
from tests.tiny import FILLERS, NOUNS

ROWS, WRONG = text_rows(300, flipped=0.2)
OTHER = {"a": "b", "b": "a"}
TRUTH = [
    OTHER[row["winner"]] if bad else row["winner"] for row, bad in zip(ROWS, WRONG, strict=True)
]


@pytest.fixture
def lab(tiny, tmp_path, monkeypatch):
    """Runs a command line on votes.jsonl. The fit is cached, so the tests share one."""
    monkeypatch.setattr(models, "FOLDS", 3)
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "votes.jsonl", ROWS)

    def run(line):
        arguments = vars(
            parser().parse_args([*shlex.split(line), "--encoder", str(tiny / "encoder")])
        )
        return arguments.pop("command")(**arguments)

    return run


@pytest.fixture
def audit(lab, tiny):
    return lambda *given, **options: rlhf_lab.audit(
        *given, encoder=str(tiny / "encoder"), **options
    )


def fill(path, most=None):
    lines = read_csv(path)
    for line in lines[:most]:
        line["winner"] = TRUTH[int(line["row"])]
    write_csv(path, lines)
    return lines


def record(folder):
    return json.loads((folder / "audit.json").read_text())


@pytest.mark.slow
def test_checks_are_proposed_and_taken_round_after_round(lab, tmp_path, monkeypatch):
    said = lab("audit votes.jsonl --out one")
    assert said.startswith("At least")
    lab(next(line for line in said.splitlines() if "rlhf-lab audit" in line).split("rlhf-lab")[1])
    assert {line["winner"] for line in read_csv(tmp_path / "one/to_check.csv")} == {""}
    first = fill(tmp_path / "one/to_check.csv", most=40)

    monkeypatch.setattr(models, "network", None)  # nothing is fitted again
    lab("audit votes.jsonl --out two --checked one/to_check.csv --propose 70")
    second = fill(tmp_path / "two/to_check.csv")
    assert not {line["row"] for line in first[:40]} & {line["row"] for line in second}
    said = lab("audit votes.jsonl --out three --checked two/to_check.csv")
    found = record(tmp_path / "three")
    low, high = found["noise_rate_interval"]
    assert (found["basis"], found["checks_proposed"]) == ("checks", 40 + len(second))
    assert low < WRONG.mean() < high and f"{low:.1%} to {high:.1%}" in said
    assert command.repeat(tmp_path / "two").noise_rate == pytest.approx(found["noise_rate"])

    corrected = pd.read_json(tmp_path / "three/corrected.jsonl", lines=True)
    assert (corrected.winner != TRUTH).mean() < 0.02
    soft = rlhf_lab.Preferences.load(tmp_path / "three/soft_labels.jsonl")
    second_wins = ["bad" in soft.row(at)[1] for at in range(len(soft))]
    assert np.abs(soft.votes.label - second_wins).mean() < 0.1 and soft.votes.checked.sum() > 100


def test_proposals_keep_their_chances_when_only_rows_and_winners_come_back(lab, tmp_path):
    lab("audit votes.jsonl --out one --propose 30")
    rows = [int(line["row"]) for line in read_csv(tmp_path / "one/to_check.csv")]
    write_csv(tmp_path / "mine.csv", [{"Row": row, "Winner": TRUTH[row].upper()} for row in rows])
    lab("audit votes.jsonl --out one --checked mine.csv")
    assert record(tmp_path / "one")["basis"] == "checks"


def test_the_users_own_picks_are_learned_from_but_prove_nothing(audit, tmp_path):
    found = audit(pd.DataFrame(ROWS), checked=dict(enumerate(TRUTH[:40])))
    assert found.basis == "picked checks" and (found.p_wrong[:40] == WRONG[:40]).all()
    assert np.diff(found.noise_rate_interval) > np.diff(found.if_picked_at_random["interval"])
    assert "cannot prove" in command.summary(found, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["votes.jsonl"]


def test_no_more_checks_are_suggested_than_there_are_pairs_left(audit, tmp_path):
    def advice(checks):
        found = audit(ROWS[:12], checked=dict(enumerate(TRUTH[:checks])))
        return " ".join(command.summary(found, tmp_path).split())

    assert "check 7 pairs: pass propose=7." in advice(5)
    assert "No more checks" in advice(12)


def test_a_check_is_by_the_sides_of_its_own_row(audit):
    row = {"prompt": "rice", "response_a": "old", "response_b": "new", "winner": "a"}
    mirror = row | {"response_a": "new", "response_b": "old"}
    found = audit([row, mirror], checked={1: "b"})
    assert found.p_wrong.tolist() == [0, 1] and [x["removed"] for x in found.rows] == [False, True]
    assert "evenly split" in found.rows[0]["reason"] and "outvoted" not in found.rows[0]["reason"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checked": {300: "a"}}, "from 0 to 299"),
        ({"checked": {3: "1"}}, "a, b or tie"),
        ({"checked": [{"row": 3}]}, "no 'winner'"),
        ({"winner": "best"}, "Name it with winner="),
        ({"scores": ([1], [2])}, "scores gives 1 pairs"),
    ],
)
def test_bad_arguments_are_named(audit, options, message):
    with pytest.raises(LabError, match=message):
        audit(ROWS, **options)


def test_the_gate_passes_only_what_checks_can_vouch_for(lab, tmp_path):
    with pytest.raises(LabError, match=r"too noisy.* limit is 0\.5%"):
        lab("audit votes.jsonl --fail-above 0.5%")
    assert (tmp_path / "votes-audit/report.html").exists()
    with pytest.raises(LabError, match=r"not known.*takes proposed checks"):
        lab("audit votes.jsonl --fail-above 0.49 --propose 60")
    fill(tmp_path / "votes-audit/to_check.csv")
    lab("audit votes.jsonl --fail-above 0.35")
    with pytest.raises(LabError, match=r"not known.*as high as"):
        lab(f"audit votes.jsonl --fail-above {record(tmp_path / 'votes-audit')['noise_rate']}")


def test_scores_find_what_the_model_cannot(audit, monkeypatch):
    monkeypatch.setattr(models, "LEAST_ITEMS", 10**6)  # the audit's own model learns nothing
    sides = np.array([[side == "a", side == "b"] for side in TRUTH[:200]])
    scores = sides + np.random.default_rng(0).normal(0, 0.2, sides.shape)
    rows = [row | {"rm_x": a, "rm_y": b} for row, (a, b) in zip(ROWS, scores, strict=False)]
    found = audit(rows, scores=("rm_x", "rm_y"))
    assert roc_auc_score(WRONG[:200], found.p_wrong) > 0.98
    assert found.opinions["scores"]["votes"] == pytest.approx(1 - WRONG[:200].mean(), abs=0.02)


def test_a_file_of_trajectories_may_hold_its_own_scores(tmp_path):
    arrays, wrong = aim_pairs(15, rates=(0.3,))
    scores = {"rm_a": np.zeros(15), "rm_b": (arrays["label"].astype(bool) ^ wrong) - 0.5}
    found = rlhf_lab.audit(write_arrays(tmp_path / "p.npz", arrays | scores), scores=[*scores])
    assert found.opinions["scores"]["votes"] == pytest.approx(1 - wrong.mean())


def test_an_endpoint_judges_in_both_orders_and_is_paid_once(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "LEAST_ITEMS", 10**6)
    write_lines(tmp_path / "votes.jsonl", ROWS[:60])
    (tmp_path / "llama").mkdir()  # which is not the endpoint's model of that name
    wins = {
        (row["prompt"], row[f"response_{side}"], row[f"response_{OTHER[side]}"])
        for row, side in zip(ROWS, TRUTH, strict=True)
    }

    def answer(question):
        return "A" if tuple(re.findall(r"\]\n(.*)", question)) in wins else "B"

    with endpoint(answer) as server:
        said = lab(f"audit votes.jsonl --out one --judge llama --judge-url {server.url}")
        found = command.repeat(tmp_path / "one")
    assert len(server.requests) == 2 * found.pairs
    assert f"Agreement with {1 - WRONG[:60].mean():.1%} of the votes" in said
    assert roc_auc_score(WRONG[:60], found.p_wrong) > 0.98


def test_a_corrected_check_stays_corrected(lab, tmp_path, caplog):
    lab("audit votes.jsonl --out one --propose 2")
    row = int(fill(tmp_path / "one/to_check.csv")[0]["row"])
    command.repeat(tmp_path / "one", {row: OTHER[TRUTH[row]]})
    assert "Earlier answers that checked replaces: 1" in caplog.text
    os.utime(tmp_path / "one/to_check.csv", (2**32, 2**32))  # its older answer seems the newest
    said = " ".join(lab("audit votes.jsonl --out one").split())
    kept = {int(line["row"]): line["winner"] for line in read_csv(tmp_path / "one/all_checks.csv")}
    assert kept[row] == OTHER[TRUTH[row]]
    assert "too few to say anything of the other rows" in said


def test_classes_are_audited_checked_and_corrected(lab, tmp_path):
    rng, classes = random.Random(0), list(NOUNS[:3])
    truth = {f"{a} {noun} {b}": noun for noun in classes for a in FILLERS[:6] for b in FILLERS[:6]}
    rows = [
        {
            "text": text,
            "label": label if rng.random() > rate else rng.choice(classes),
            "worker": who,
        }
        for text, label in truth.items()
        for who, rate in {"Ada": 0.1, "Bo": 0.2, "Cy": 0.2, "Di": 1}.items()
    ]
    wrong = np.array([row["label"] != truth[row["text"]] for row in rows])
    write_csv(tmp_path / "topics.csv", rows)
    assert "spammers: Di" in lab("audit topics.csv --out out --propose 30")
    lines = read_csv(tmp_path / "out/to_check.csv")
    write_csv(tmp_path / "out/to_check.csv", [x | {"label": truth[x["text"]]} for x in lines])
    lab("audit topics.csv --out out")
    low, high = record(tmp_path / "out")["noise_rate_interval"]
    assert low < wrong.mean() < high < low + 0.15
    corrected = read_csv(tmp_path / "out/corrected.csv")
    assert np.mean([row["label"] != truth[row["text"]] for row in corrected]) < 0.03
    assert read_csv(tmp_path / "out/labels.csv")[0]["line"] == "2"


def test_a_broken_preference_table_is_not_taken_for_classes(audit):
    rows = [
        {"text": "Why?", "one": "It is so, you see.", "two": "I do not know why.", "label": x}
        for x in "ab"
    ]
    with pytest.raises(LabError, match="there is no"):
        audit(rows)


def test_units_and_a_wild_cell_change_nothing_that_the_model_sees():
    def seen(**changes):
        data = rlhf_lab.Preferences.from_arrays(**arrays | changes)
        return trajectory_features(data, data.sides).sides.obs.numpy()

    arrays = aim_pairs(300)[0]
    tiny_units = {name: 1e-5 * arrays[name] for name in ("obs_a", "obs_b")}
    assert seen(**tiny_units) == pytest.approx(seen(), abs=1e-4)
    wild = arrays["obs_a"].copy()
    wild[0, 0] = 1e9
    assert seen(obs_a=wild)[1:] == pytest.approx(seen()[1:], abs=0.01)


@pytest.mark.slow
def test_an_audit_in_python_imports_no_hydra_and_writes_nothing(tmp_path):
    write_arrays(tmp_path / "pairs.npz", aim_pairs(10)[0])
    program = "import rlhf_lab, sys; rlhf_lab.audit('pairs.npz'); sys.exit('hydra' in sys.modules)"
    env = os.environ | {"RLHF_LAB_CACHE": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["pairs.npz"]


def test_a_corrected_file_of_the_users_own_is_not_written_over(lab, tmp_path):
    (tmp_path / "audit.json").write_text('{"format": 1}')
    (tmp_path / "corrected.jsonl").write_text("mine")
    with pytest.raises(LabError, match="not from an audit"):
        lab("audit votes.jsonl --out .")
