"""`rlhf-lab review`, answered through the page's routes."""

import json
from unittest.mock import patch

import httpx
import pytest

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.auditing.command import repeat
from rlhf_lab.commands.review import review
from rlhf_lab.core.files import write_csv
from tests.helpers import read_csv
from tests.labelling import Person, reviewing
from tests.preferences import aim_pairs, as_ranked, text_rows, write_arrays, write_lines

ROWS, WRONG = text_rows(18, flipped=0.4)  # too few to fit a model to, which keeps this quick


@pytest.fixture
def folder(tiny, tmp_path):
    source = write_lines(tmp_path / "votes.jsonl", map(as_ranked, ROWS))
    rlhf_lab.audit(source, tmp_path / "audit", propose=12, encoder=str(tiny / "encoder"))
    return tmp_path / "audit"


def expert(seen, most=None, name="Ada", wrong=False):
    def person(url):
        ada = Person(url, name)
        screen = ada.send("next")
        while question := screen["question"]:
            if len(seen) == most:
                return "Ctrl-C"
            seen.append(question | {"instruction": screen["instruction"]})
            key = "right" if ("bad" in str(question["left"])) != wrong else "left"
            screen = ada.send("answer", number=question["number"], key=key)

    return person


def checks(folder):
    return {int(line["row"]): line["winner"] for line in read_csv(folder / "all_checks.csv")}


def test_a_review_is_blind_can_be_paused_and_brings_the_audit_up_to_date(folder, caplog):
    seen, proposed = [], [int(line["row"]) for line in read_csv(folder / "to_check.csv")]
    assert "finish the 7 pairs" in reviewing(folder, caplog, expert(seen, 5))
    assert len(checks(folder)) == 5
    assert "finish the" not in reviewing(folder, caplog, expert(seen), "--instruction", "Be kind.")

    assert checks(folder) == {row: "ab"[int(WRONG[row])] for row in proposed}
    assert {line["round"] for line in read_csv(folder / "all_checks.csv")} == {"1"}
    assert json.loads((folder / "audit.json").read_text())["noise_rate"] > 0.1
    assert len(seen) == 12 and seen[-1]["instruction"] == "Be kind."
    assert set(seen[0]) == {"number", "prompt", "left", "right", "instruction"}
    chosen = {(row["prompt"], row["chosen"]) for row in map(as_ranked, ROWS)}
    assert {(one["prompt"], one["left"]) in chosen for one in seen} == {True, False}


def test_answers_outlive_a_crash_and_later_corrections_stand(folder, caplog):
    lines, seen = read_csv(folder / "to_check.csv"), []
    write_csv(folder / "to_check.csv", [lines[0] | {"winner": "tie"}, *lines[1:]])
    with patch("rlhf_lab.commands.review.repeat", side_effect=OSError), pytest.raises(OSError):
        reviewing(folder, caplog, expert(seen))
    repeat(folder)
    assert (len(seen), len(checks(folder))) == (11, 12)

    write_csv(folder / "to_check.csv", [line | {"winner": "tie"} for line in lines])
    repeat(folder)
    assert set(checks(folder).values()) == {"tie"}


def test_a_folder_that_cannot_be_reviewed_says_why(folder, tmp_path):
    with pytest.raises(LabError, match="holds no audit"):
        review(tmp_path)
    source = write_arrays(tmp_path / "pairs.npz", aim_pairs(5)[0])
    rlhf_lab.audit(source, tmp_path / "bare")
    with pytest.raises(LabError, match="--propose"):
        review(tmp_path / "bare")
    (tmp_path / "votes.jsonl").rename(tmp_path / "moved.jsonl")
    with pytest.raises(LabError, match="has moved"):
        review(folder)


def test_trajectories_are_shown_as_traces(tmp_path, caplog):
    source = write_arrays(tmp_path / "pairs.npz", aim_pairs(12)[0])
    (line,) = rlhf_lab.audit(source, tmp_path / "audit", propose=1).to_check

    def person(url):
        number = Person(url).question()["number"]
        left, right = (
            httpx.get(httpx.URL(url).copy_with(path=f"/clip/{number}/{side}")).text
            for side in ("left", "right")
        )
        assert left != right and left.startswith("<svg")
        Person(url).send("answer", number=number, key="tie")

    reviewing(tmp_path / "audit", caplog, person)
    assert checks(tmp_path / "audit") == {line["row"]: "tie"}


def test_a_second_reviewer_is_asked_a_share_again_and_disagreements_are_named(folder, caplog):
    first, second = [], []
    assert "disagree with Ada's checks" in reviewing(folder, caplog, expert(first))
    said = reviewing(folder, caplog, expert(second, name="Bo", wrong=True))
    assert 0 < len(second) < len(first) == 12
    disputes = json.loads((folder / "audit.json").read_text())["disagreements"]
    assert len(disputes) == len(second) and "Bo: " in said
    for one in disputes:
        right, wrong = "ab" if not WRONG[one["row"]] else "ba"
        assert one["answers"] == {"Ada": right, "Bo": wrong}

    lines = read_csv(folder / "all_checks.csv")
    settled = [line | {"winner": "ab"[int(WRONG[int(line["row"])])]} for line in lines]
    write_csv(folder / "all_checks.csv", settled)
    assert (repeat(folder).disagreements, repeat(folder).checks) == ([], 12)
