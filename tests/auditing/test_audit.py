import json
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.auditing import models
from rlhf_lab.auditing.command import summary
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences.base import read_text_preferences
from rlhf_lab.text.encoder import TextEncoder
from tests.helpers import command, read_csv
from tests.preferences import aim_pairs, as_ranked, text_rows, write_arrays, write_lines


@pytest.fixture
def audit_text(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "FOLDS", 3)

    def audit(rows, out=None):
        path = write_lines(tmp_path / "votes.jsonl", rows)
        return rlhf_lab.audit(path, out, encoder=str(tiny / "encoder"))

    return audit


def vote(a, b, winner, annotator=""):
    sides = {"response_a": a, "response_b": b}
    return {"prompt": "rice", **sides, "winner": winner, "annotator": annotator}


def test_the_command_finds_a_crowds_mistakes_its_spammer_and_its_adversary(tmp_path):
    arrays, wrong = aim_pairs(1200, rates=(0.05, 0.05, 0.1, 0.1, 0.5, 0.9))
    arrays["annotator"][:3], arrays["notes"] = 6, np.arange(1200)
    before = (path := write_arrays(tmp_path / "pairs.npz", arrays)).read_bytes()
    done = command("audit", "pairs.npz", cwd=tmp_path)
    assert (done.returncode, done.stderr, path.read_bytes()) == (0, "", before)
    assert "spammers: 4; adversaries: 5" in " ".join(done.stdout.split())

    out = tmp_path / "pairs-audit"
    found, rows = json.loads((out / "audit.json").read_text()), read_csv(out / "labels.csv")
    low, high = found["noise_rate_interval"]
    assert low < wrong.mean() < high
    assert found["noise_rate"] == pytest.approx(wrong.mean(), abs=0.03)
    assert roc_auc_score(wrong, [float(row["p_wrong"]) for row in rows]) > 0.97
    people = read_csv(out / "annotators.csv")
    rates = [float(person["error_rate"]) for person in people[:6]]
    assert rates == pytest.approx([0.05, 0.05, 0.1, 0.1, 0.5, 0.9], abs=0.08)
    assert (people[6]["labels"], people[6]["verdict"]) == ("3", "too few votes")

    cleaned = np.load(out / "cleaned.npz")
    kept = [int(row["row"]) for row in rows if row["removed"] == "False"]
    assert cleaned["notes"].tolist() == kept
    assert (cleaned["obs_b"] == arrays["obs_b"][kept]).all()
    assert wrong[kept].mean() < wrong.mean() / 4


def test_clean_labels_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "FOLDS", 4)
    found = rlhf_lab.audit(write_arrays(tmp_path / "pairs.npz", aim_pairs(800)[0]))
    assert found.noise_rate < 0.03 and found.rows_removed < 0.03 * 800
    assert not found.position_bias["found"]


@pytest.mark.slow
def test_random_labels_are_not_judged(audit_text, tmp_path):
    """A model that had been fitted to the rows it judges would seem to have learned them."""
    found = audit_text(text_rows(300, flipped=0.5)[0])
    assert (found.basis, found.noise_rate, found.rows_removed) == ("nothing", None, 0)
    assert np.isnan(found.p_wrong).all()
    assert "learned too little" in summary(found, tmp_path)


def test_flips_in_text_are_found_with_each_text_embedded_once(audit_text, tmp_path, monkeypatch):
    monkeypatch.setenv("RLHF_LAB_CACHE", str(tmp_path / "cache"))
    embedded, encode = Counter(), TextEncoder._encode
    monkeypatch.setattr(
        TextEncoder, "_encode", lambda self, texts: embedded.update(texts) or encode(self, texts)
    )
    rows, wrong = text_rows(600, flipped=0.2)
    found = audit_text(list(map(as_ranked, rows)))
    assert found.noise_rate == pytest.approx(wrong.mean(), abs=0.03)
    assert roc_auc_score(wrong, found.p_wrong) > 0.97
    assert found.position_bias is None  # chosen always comes first, which says nothing
    assert set(embedded.values()) == {1}


def test_a_lean_to_the_first_side_is_reported(audit_text):
    rows, _ = text_rows(600)
    for row in rows[::4]:
        row["winner"] = "a"
    found = audit_text(rows)
    assert found.position_bias["found"] and found.position_bias["share"] > 0.58


def test_a_lean_to_length_is_counted_but_no_bias_without_checks(audit_text, tmp_path):
    longer = [vote("a" * size, "b" * (size + 1), "b" if size > 1 else "a") for size in range(1, 16)]
    found = audit_text([*longer, vote("cat", "dog", "a")])
    lean = found.length_bias
    assert (lean["found"], lean["share"]) == (False, pytest.approx(14 / 15))
    assert "wins 93.3% of the 15 votes where the sides differ" in summary(found, tmp_path)


def test_duplicates_contradictions_and_cycles_are_counted(audit_text):
    circle = [vote("soup", "goal", "a"), vote("goal", "ship", "a"), vote("soup", "ship", "b")]
    mirrored = [vote("old", "new", "a", "Ada"), vote("new", "old", "b", "Ada")]
    disputed = [vote("big", "small", "a", "Ada"), vote("small", "big", "a", "Bo")]
    unusable = [vote("a", "a", "a"), vote("a", "the", "tie"), vote("a", "the", "")]
    found = audit_text(circle + mirrored + disputed + unusable)
    assert (found.cycles, found.duplicates, found.contradictions) == (1, 1, 1)
    assert (found.rows_read, found.rows_used, sum(found.rows_unused.values())) == (10, 7, 3)
    assert [row["reason"] for row in found.rows[7:]] == ["identical sides", "tie", "no answer"]


def test_repeated_votes_fix_the_rate_where_the_model_learns_nothing(audit_text):
    rng, pairs = np.random.default_rng(0), text_rows(200, flipped=0.5)[0]
    wrong, other = rng.random((200, 5)) < 0.15, {"a": "b", "b": "a"}
    found = audit_text(
        [
            row | {"annotator": who, "winner": other[row["winner"]] if errs else row["winner"]}
            for row, errors in zip(pairs, wrong, strict=True)
            for who, errs in enumerate(errors)
        ]
    )
    assert found.basis == "votes"
    assert found.noise_rate == pytest.approx(wrong.mean(), abs=0.02)
    assert roc_auc_score(wrong.ravel(), found.p_wrong) > 0.97


@pytest.mark.parametrize(("outvoted", "removed"), [(1, 0), (19, 0), (20, 20)])
def test_a_handful_of_suspects_is_ranked_but_not_removed(
    audit_text, tmp_path, monkeypatch, outvoted, removed
):
    monkeypatch.setattr(models, "LEAST_ITEMS", 10**6)
    winners = [["ab"[at % 2]] * 5 for at in range(60)]
    for at in range(outvoted):
        winners[at][at % 5] = "ba"[at % 2]
    found = audit_text(
        [
            vote(f"soup {at}", f"goal {at}", winner, who)
            for at, own in enumerate(winners)
            for who, winner in enumerate(own)
        ]
    )
    assert ((found.p_wrong > 0.5).sum(), found.rows_removed) == (outvoted, removed)
    assert summary(found, tmp_path).startswith("At least" if outvoted > 1 else "The votes cannot")


def test_text_stays_text_in_the_report_and_the_tables(audit_text, tmp_path):
    rows, _ = text_rows(300, flipped=0.1)
    for at, row in enumerate(rows):
        row |= {"prompt": "<script>x</script>", "annotator": ["=1+1", "<b>Bo"][at % 2]}
    audit_text(rows, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;x" in page and "<script" not in page and "<b>Bo" not in page
    assert "http" not in page.replace("http-equiv", "")
    names = [person["annotator"] for person in read_csv(tmp_path / "out/annotators.csv")]
    assert names == ["<b>Bo", "'=1+1"]
    cleaned = (tmp_path / "out/cleaned.jsonl").read_text().splitlines()
    assert 250 < len(cleaned) < 290 and all(json.loads(line) in rows for line in cleaned)


def test_neither_the_input_nor_a_strangers_file_is_written_over(tmp_path):
    path = write_arrays(tmp_path / "cleaned.npz", aim_pairs(5)[0])
    with pytest.raises(LabError, match="its own input"):
        rlhf_lab.audit(path, tmp_path)
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(LabError, match="not from an audit"):
        rlhf_lab.audit(path.rename(tmp_path / "pairs.npz"), tmp_path)


def test_repeats_are_evidence_from_one_who_wavers_and_copies_from_one_who_does_not(tmp_path):
    rows = [vote("tea", "rice", winner, "judge") for winner in "aaab"]
    rows += [vote("tea", "rice", "a", "clerk")] * 3
    file = read_text_preferences(write_lines(tmp_path / "votes.jsonl", rows), Mapping())
    assert FileVotes(file).table.counts.tolist() == [True] * 5 + [False] * 2


def test_a_prompt_is_read_from_its_latest_turns_and_a_response_to_max_tokens(tiny, monkeypatch):
    read, encode = [], TextEncoder._encode
    monkeypatch.setattr(
        TextEncoder, "_encode", lambda self, texts: read.extend(texts) or encode(self, texts)
    )
    prompt, long = f"Human: {'soup ' * 20}\n\nAssistant: tea\n\nHuman: rice?", "goal " * 40
    rows = [vote(long + "old", long + "new", "a"), vote("old " + long, "new " + long, "a")]
    found = rlhf_lab.audit(
        [row | {"prompt": prompt} for row in rows], encoder=str(tiny / "encoder"), max_tokens=30
    )
    assert "Human: rice?" in read and prompt not in read
    assert ["cannot tell" in row["reason"] for row in found.rows] == [True, False]
