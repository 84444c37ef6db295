"""Rankings, ratings, context and sources of every kind."""

import json

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest

from rlhf_lab import LabError, Preferences
from tests.preferences import as_ranked, text_rows, write_lines

ROWS = text_rows(4)[0]
PAIR = {"prompt": "p", "response_a": "x", "response_b": "y"}


def votes(source, **columns):
    data = Preferences.load(source, **columns)
    return [(*data.row(row), x) for row, x in zip(data.votes.row, data.votes.label, strict=True)]


def argilla(*values):
    answers = [{"value": value, "user_id": f"u{at}"} for at, value in enumerate(values)]
    return {"fields": PAIR, "responses": {"best": answers}}


@pytest.mark.parametrize(
    ("records", "columns"),
    [
        ([{"prompt": "p", "responses": ["x", "y", "z"], "scores": [1, 5, 1]}], {}),
        (
            [{"prompt": "p", "responses": ["x", "y", "z"], "ranking": [2, 1, 2]}],
            {"rank": "ranking"},
        ),
        ([{"prompt": "p", "answers": [{"answer": t, "rank": 2 - (t == "y")} for t in "xyz"]}], {}),
        (
            [{"prompt": "p", "c": [{"t": t, "r": int(t == "y")} for t in "xyz"]}],
            {"responses": "c.t", "rating": "c.r"},
        ),
        ([{"prompt": "p", "completion": t, "label": t == "y"} for t in "xyz"], {}),
        (
            [{"prompt": "p", "response": t, "place": 2 - (t == "y")} for t in "xyz"],
            {"rank": "place"},
        ),
    ],
)
def test_several_responses_give_every_pair_and_equal_scores_tie(records, columns):
    expected = [("p", "x", "y", 1), ("p", "x", "z", 0.5), ("p", "y", "z", 0)]
    assert votes(records, **columns) == expected


def test_an_order_is_told_from_ranks():
    records = [{"prompt": "p", "responses": ["x", "y", "z"], "ranking": [1, 2, 0]}]
    with pytest.raises(LabError, match="rank='ranking' or order='ranking'"):
        votes(records)
    assert [vote[3] for vote in votes(records, order="ranking")] == [1, 1, 0]
    assert [vote[3] for vote in votes(records, rank="ranking")] == [0, 1, 1]


def test_argilla_gives_each_persons_ranking():
    data = Preferences.load([argilla(["response_b", "response_a"], ["response_a", "response_b"])])
    assert [data.row(0), data.row(1)] == [("p", "x", "y")] * 2
    assert (data.votes.label.tolist(), data.votes.names) == ([1, 0], ["u0", "u1"])
    assert votes([argilla("response_b")]) == [("p", "x", "y", 1)]


def test_scores_grades_and_nested_fields():
    assert votes([PAIR | {"score_a": 2, "score_b": "2,5"}])[0][3] == 1
    graded = [PAIR | {"label": grade} for grade in (-2, 0, 3)]
    with pytest.raises(LabError, match="a_wins=-1 b_wins=1"):
        votes(graded)
    assert [vote[3] for vote in votes(graded, a_wins=1, b_wins=-1)] == [1, 0.5, 0]
    with pytest.raises(LabError, match="is not a, b or tie"):
        votes([PAIR | {"label": "..."}], a_wins=1, b_wins=-1)
    nested = [{"task": {"q": "p", "out": ["x", "y"]}, "winner": "b"}]
    paths = {"prompt": "task.q", "response_a": "task.out.0", "response_b": "task.out.1"}
    assert votes(nested, **paths) == [("p", "x", "y", 1)]


def test_system_history_and_tools_join_the_prompt_as_messages():
    tools = [{"type": "function", "function": {"name": "f"}}]
    context = {"system": "s", "history": [["q", "a"]], "tools": json.dumps(tools)}
    records = [{"prompt": "p", "chosen": "x", "rejected": "y"} | context]
    chat = Preferences.load(records).conversation(0)
    said = [(message["role"], message["content"]) for message in chat["prompt"]]
    assert said == [("system", "s"), ("user", "q"), ("assistant", "a"), ("user", "p")]
    assert chat["tools"] == tools
    assert votes(records, ignore=list(context)) == [("p", "x", "y", 0)]


def test_no_prompt_is_invented_beside_a_column_that_could_be_one():
    records = [{"ask": "Is it so?", "id": "r1", "chosen": "It is so.", "rejected": "It is not."}]
    with pytest.raises(LabError, match=r"'ask' could be one\. Add prompt='ask'"):
        votes(records)
    assert votes(records, prompt="ask")[0][:2] == ("Is it so?", "It is so.")
    assert votes(records, ignore="ask")[0][:2] == ("It is", "so.")


def test_a_record_may_leave_out_what_is_optional_or_empty():
    full = PAIR | {"winner": "a", "annotator": "Ada"}
    data = Preferences.load([{k: full[k] for k in full if k != gone} for gone in full])
    assert [data.row(at) for at in range(3)] == [("", "x", "y"), ("p", "", "y"), ("p", "x", "")]
    assert np.isnan(data.votes.label).tolist() == [False, False, False, True, False]
    assert (
        "Pairs with an empty response: 2. Pairs with no prompt: 1. Votes with no answer: 1."
        in str(data.reading)
    )


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("votes")
    for cells in [["Our votes"], list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
        sheet.append(cells)
    book.save(path)
    return path


def test_every_source_gives_the_same_rows(tmp_path, monkeypatch):
    (shards := tmp_path / "shards").mkdir()
    write_lines(shards / "part-2.jsonl", ROWS[:1]), write_lines(shards / "part-10.jsonl", ROWS[1:])
    data_set = datasets.Dataset.from_list(ROWS)
    datasets.DatasetDict(train=data_set, test=data_set.take(1)).save_to_disk(tmp_path / "saved")
    hub = {("someone/votes", "small", "test"): data_set}
    monkeypatch.setattr(datasets, "load_dataset", lambda name, part, split: hub[name, part, split])
    pd.DataFrame(ROWS).to_json(tmp_path / "columns.json")
    (tmp_path / "wrapped.json").write_text(json.dumps({"version": 1, "data": ROWS}))
    files = [
        tmp_path / name for name in ("saved", "columns.json", "wrapped.json", "shards/*.jsonl")
    ]
    for source in (
        *files,
        shards,
        workbook(tmp_path / "a.xlsx"),
        data_set,
        "someone/votes:small:test",
    ):
        assert votes(source) == votes(ROWS), source
    write_lines(shards / "test.jsonl", ROWS)
    with pytest.raises(LabError, match="not the shards of one"):
        votes(shards)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json", "a.parquet", "a.xlsx"])
@pytest.mark.parametrize("ranked", [False, True])
def test_an_export_drops_rows_and_turns_votes_in_the_sources_own_format(name, ranked, tmp_path):
    frame, path = pd.DataFrame(map(as_ranked, ROWS) if ranked else ROWS), tmp_path / name
    {
        ".csv": lambda: frame.to_csv(path),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        ".json": lambda: frame.to_json(path, orient="records", indent=1),
        ".parquet": lambda: frame.to_parquet(path),
        ".xlsx": lambda: frame.to_excel(path),
    }[path.suffix]()
    _, (prompt, a, b, label), *rest = votes(path)
    suffix, content = Preferences.load(path).export(dropped=[0], reversed=[1])
    path.write_bytes(content)
    turned = (prompt, b, a, 0) if ranked else (prompt, a, b, 1 - label)
    assert (suffix, votes(path)) == (path.suffix, [turned, *rest])


def test_pairs_from_a_ranking_are_exported_a_line_each(tmp_path):
    data = Preferences.load([{"prompt": "p", "responses": ["x", "y", "z"], "scores": [1, 5, 1]}])
    (path := tmp_path / "a.jsonl").write_bytes(data.export([0], [2]).content)
    assert votes(path) == [("p", "x", "z", 0.5), ("p", "y", "z", 1)]


def test_a_damaged_utf8_file_is_refused_by_line_or_the_guess_is_stated(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("chosen,rejected\nété,à\n".encode() + b"\xe9,b\n")
    with pytest.raises(LabError, match="line 3: this is not utf-8 text"):
        votes(path, encoding="utf-8")
    assert "if that garbles the text, set the encoding" in str(Preferences.load(path).reading)


def test_utf8_is_found_after_a_long_stretch_of_ascii(tmp_path):
    (path := tmp_path / "a.csv").write_text(f"chosen,rejected\n{'x' * 300_000},y\nété,à\n", "utf-8")
    assert votes(path)[1] == ("", "été", "à", 0)


def test_chosen_and_rejected_come_before_the_ratings_that_they_were_made_from():
    made = {"generations": ["x", "y", "z"], "ratings": [3, 2, 1], "context": ["One.", "Two."]}
    record = made | {"prompt": "p", "chosen": "x", "rejected": "z"}
    assert votes([record]) == [("One.\n\nTwo.\n\np", "x", "z", 0)]


def test_what_spreadsheets_do_to_numbers_roles_and_names():
    with pytest.raises(LabError, match="1,200 could mark thousands or decimals"):
        votes([PAIR | {"score_a": "1,200", "score_b": "950"}])
    assert votes([PAIR | {"winner_model_a": "0E+00", "winner_model_b": "TRUE"}])[0][3] == 1
    chat = PAIR | {"prompt": [{"role": " User", "content": "p"}], "winner": "a"}
    data = Preferences.load([chat | {"annotator": name} for name in ("Ada", "ada")])
    assert data.conversation(0)["prompt"] == [{"role": "user", "content": "p"}]
    assert "spelled otherwise: 1" in str(data.reading)


def test_a_winner_that_names_a_column_takes_its_side():
    rows = [{"prompt": "p", "left": "x", "right": "y", "winner": "left"}]
    assert votes(rows, response_a="right", response_b="left") == [("p", "y", "x", 1)]
    rows = [{"response_0": "x", "response_1": "y", "winner": f"response_{n}"} for n in (0, 1)]
    found = votes(rows, response_a="response_0", response_b="response_1")
    assert [label for *_, label in found] == [0, 1]


def test_labels_that_would_all_mean_one_side_are_refused():
    rows = [PAIR | {"winner": f"model_{n}"} for n in (0, 1)]
    with pytest.raises(LabError, match="'model_1' would mean the same side as 'model_0'"):
        votes(rows, a_wins="model_0")
    assert [label for *_, label in votes(rows, a_wins="model_0", b_wins="model_1")] == [0, 1]


def test_chosen_and_rejected_that_only_name_the_sides_are_not_read_as_responses():
    rows = [PAIR | {"chosen": "B", "rejected": "A"}]
    with pytest.raises(LabError, match="winner='chosen'"):
        votes(rows)
    assert votes(rows, winner="chosen") == [("p", "x", "y", 1)]


def test_the_tie_and_soft_label_columns_of_the_trl_trainers_are_read():
    row = {"prompt": "p", "chosen": "x", "rejected": "y"}
    rows = [row | {"tie": True}, row | {"tie": "False", "soft_label": 0.75}, row]
    assert [label for *_, label in votes(rows)] == [0.5, 0.25, 0]
    with pytest.raises(LabError, match="from 0 to 1, not 75"):
        votes([row | {"soft_label": 75}])


def test_roles_are_spelled_as_chat_templates_have_them():
    turns = [{"role": role, "content": "hi"} for role in ("Human", "model", "human")]
    data = Preferences.load([{"prompt": turns, "chosen": "x", "rejected": "y"}])
    assert [one["role"] for one in data.conversation(0)["prompt"]] == ["user", "assistant", "user"]
