"""`rlhf-lab rank`, from a file to its folder."""

import json

import numpy as np
import pytest

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands import parser
from rlhf_lab.commands.review import review
from rlhf_lab.core.files import write_csv
from rlhf_lab.ranking.summary import headline
from tests.helpers import read_csv
from tests.labelling import Person, reviewing
from tests.mock_endpoint import endpoint
from tests.preferences import write_lines


def battles(count=200, judged=True):
    """New is better in three of four, and says "good" there. The judge prefers old in three."""
    rows = []
    for at in range(count):
        replies = {"new": f"{'good' if at % 4 else 'poor'} new", "old": f"fair old {at}"}
        a, b = ("new", "old") if at % 3 else ("old", "new")
        winner = "ab"[(b == "new") == (at % 4 == 1)] if judged else None
        row = {"id": at, "model_a": a, "model_b": b, "winner": winner, "annotator": "vain"}
        rows.append(row | {"prompt": f"Q{at}", "response_a": replies[a], "response_b": replies[b]})
    return rows


def better(a, b):
    return "ab"["good" in str(b) or "poor" in str(a)]


def answered(lines):
    return [line | {"winner": better(line["response_a"], line["response_b"])} for line in lines]


def run(*words):
    arguments = vars(parser().parse_args(["rank", *map(str, words)]))
    return " ".join(arguments.pop("command")(**arguments).split())


def meetings(*rows):
    return [dict(zip(["model_a", "model_b", "winner"], row, strict=True)) for row in rows]


def test_checks_overturn_the_judge_and_open_the_gate(tmp_path):
    source, out = write_lines(tmp_path / "battles.jsonl", battles()), tmp_path / "out"
    said = run(source, "--out", out, "--propose", 60)
    assert "By the judges alone, old is better than new: it wins 75%" in said
    assert "leave out the judges' bias" in said and f"rlhf-lab review {out}" in said
    with pytest.raises(LabError, match=r"not known.*takes proposed checks"):
        run(source, "--out", out, "--fail-below", "old", "new", "0.5")

    lines = read_csv(out / "to_check.csv")
    assert len(lines) == 60 and not {"model_a", "annotator"} & lines[0].keys()
    write_csv(out / "to_check.csv", answered(lines))
    said = run(source, "--out", out, "--fail-below", "new", "old", "50%")
    assert said.startswith("new is better than old") and "favour old" in said
    with pytest.raises(LabError, match="old wins at most"):
        run(source, "--out", out, "--fail-below", "old", "new", "0.5")

    new, old = read_csv(out / "ranking.csv")
    assert list(new)[:6] == ["model", "rating", "low", "high", "best_rank", "worst_rank"]
    assert float(new["low"]) < 1000 + 200 * np.log10(3) < float(new["high"])
    assert float(old["judges_rating"]) == pytest.approx(1000 + 200 * np.log10(3), abs=0.1)
    assert json.loads((out / "ranking.json").read_text())["format"] == 1


def test_checks_follow_their_battles_and_rows_may_come_in_any_order(tmp_path):
    rows = battles()
    lines = answered(rlhf_lab.rank(rows, tmp_path, propose=40).to_check)
    first = rlhf_lab.rank(rows, tmp_path, lines)
    for row in rows[::2]:
        for name in "model", "response":
            row[f"{name}_a"], row[f"{name}_b"] = row[f"{name}_b"], row[f"{name}_a"]
        row["winner"] = "ab"[row["winner"] == "a"]
    moved = rlhf_lab.rank(rows[::-1], checked=tmp_path)
    assert (moved.basis, moved.checks_proposed) == ("checks", 40)
    assert moved.win_rate("new", "old") == pytest.approx(first.win_rate("new", "old"), abs=0.005)
    more = rlhf_lab.rank(rows + [row | {"annotator": "other"} for row in rows], tmp_path, None, 30)
    assert (more.basis, more.battles, len(more.judges)) == ("checks", 200, 2)
    assert not {line["prompt"] for line in lines} & {line["prompt"] for line in more.to_check}


def test_a_table_of_rows_and_winners_or_a_checked_column_is_taken_as_ones_own_picks():
    rows = battles()
    table = [{"row": at, "winner": row["winner"]} for at, row in enumerate(answered(rows[:80]))]
    marked = [row | {"checked": True, "annotator": "Ada"} for row in answered(rows[:80])]
    by_row, by_mark = rlhf_lab.rank(rows, checked=table), rlhf_lab.rank(rows + marked)
    assert by_row.table == by_mark.table and by_row.table[0]["model"] == "new"
    assert by_row.basis == "picked checks" and len(by_mark.judges) == 1


def test_both_orders_are_one_battle_and_show_the_leaning_to_position():
    rows = [row | {"winner": "a"} for row in meetings("xy-", "yx-")]
    found = rlhf_lab.rank([row | {"id": at} for at in range(30) for row in rows])
    assert found.battles == 30 and found.win_rate("x", "y").rate == pytest.approx(0.5)
    assert found.judges[0]["position"] == {"share": 1, "expected": 0.5, "found": True}
    assert "not yet known" in headline(found) and "more battles" in headline(found)


def test_a_crowd_of_annotators_is_one_judge():
    rows = [row | {"annotator": f"user {at}"} for at, row in enumerate(battles())]
    assert [one["judge"] for one in rlhf_lab.rank(rows).judges] == ["the annotators"]


def test_no_wins_and_groups_that_never_met_are_named_and_nothing_is_infinite(tmp_path):
    rows = meetings("xya", "xyb", "xza", "yza", "pqa", "pqb", ("x", "<i>=w", None)) * 5
    found = rlhf_lab.rank(rows, tmp_path, propose=3)
    assert "no rating: <i>=w." in found.warnings[0] and "(p, q), (x, y, z)" in found.warnings[1]
    assert found.warnings[2].startswith("No win or tie against the others: z.")
    assert [line["group"] for line in found.table] == [1, 1, 1, 2, 2, 3]
    assert all(0 < line["low"] < line["high"] < 2000 for line in found.table[:5])
    assert found.table[0]["worst_rank"] > 3 and found.win_rate("x", "p")[1:] == (0, 1)
    assert "<i>" not in (tmp_path / "report.html").read_text()
    with pytest.raises(LabError, match="no responses to show"):
        source = write_lines(tmp_path / "bare.jsonl", rows)
        rlhf_lab.rank(source, tmp_path), review(tmp_path)


def test_a_run_with_no_judge_is_ranked_by_a_blind_review(tmp_path, caplog):
    (tmp_path / "run.yaml").touch()
    with pytest.raises(LabError, match=r"no battles\.jsonl"):
        run(tmp_path)
    write_lines(tmp_path / "battles.jsonl", battles(24, judged=False))
    with pytest.raises(LabError, match="--propose 100"):
        review(tmp_path)
    with pytest.raises(LabError, match=r"has no verdict.*--judge.*--propose"):
        run(tmp_path)
    assert "not yet known which" in run(tmp_path, "--propose", 100)

    def person(url):
        screen = (ada := Person(url)).send("next")
        while shown := screen["question"]:
            assert set(shown) == {"number", "prompt", "left", "right"}
            key = {"a": "left", "b": "right"}[better(shown["left"], shown["right"])]
            screen = ada.send("answer", number=shown["number"], key=key)

    assert "it wins 75%" in reviewing(tmp_path, caplog, person)
    assert read_csv(tmp_path / "ranking/ranking.csv")[0]["model"] == "new"


def test_a_judge_fills_in_what_has_no_verdict_and_a_review_never_calls_it(
    tmp_path, monkeypatch, caplog
):
    def fair(question):
        return better(*question.split("[Response B]")).upper()

    rows = battles(12, judged=False) + battles(16)[12:]
    source, out = write_lines(tmp_path / "battles.jsonl", rows), tmp_path / "out"
    refusing = lambda body: (400, {}, "no") if "Q0\n" in body["messages"][0]["content"] else None  # noqa: E731
    with endpoint(fair, host=refusing) as server:
        judge = {"judge": "fair", "judge_url": server.url, "judge_tokens": 50}
        found = rlhf_lab.rank(source, out, propose=1, **judge)
        assert {one["judge"]: one["battles"] for one in found.judges} == {"fair": 11, "vain": 4}
        assert found.win_rate("new", "old").rate == pytest.approx((9 + 1) / 15)
        write_csv(out / "to_check.csv", answered(found.to_check))
        assert "fair: Judged 11 battles" in review(out)
        monkeypatch.setenv("RLHF_LAB_CACHE", str(tmp_path / "empty"))
        assert "fair: Judged" not in review(out) and "the cache lacks" in caplog.text
    assert len(server.requests) == 24 and server.requests[0][3]["max_tokens"] == 50


def test_nobody_elses_files_are_written_over(tmp_path):
    source = write_lines(tmp_path / "battles.jsonl", battles(8))
    (tmp_path / "ranking.csv").write_text("mine")
    with pytest.raises(LabError, match="not from a ranking"):
        rlhf_lab.rank(source, tmp_path)
    rlhf_lab.rank(source, tmp_path / "out")
    with pytest.raises(LabError, match="not from an audit"):
        rlhf_lab.audit(source, tmp_path / "out")
    (tmp_path / "out/ranking.json").write_text('{"format": 2}')
    with pytest.raises(LabError, match="newer format"):
        rlhf_lab.rank(source, tmp_path / "out")


@pytest.mark.parametrize("judged", [True, False])
def test_identical_responses_are_ties_that_nobody_is_asked_about(judged):
    rows = battles(800, judged)
    rows[200:] = [row | {"response_a": "Same", "response_b": "Same"} for row in rows[200:]]
    asked = rlhf_lab.rank(rows, propose=100).to_check
    assert len(asked) == 100 and all(line["response_a"] != line["response_b"] for line in asked)
    found = rlhf_lab.rank(rows, checked=answered(asked))
    rate, low, high = found.win_rate("new", "old")
    assert rate == pytest.approx((150 + 300) / 800, abs=0.02) and 0.5 < low < high < 0.62
    assert found.battles_open == 100
