"""An export is the user's own file, with only the judged cells changed."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlhf_lab import LabError, Preferences
from rlhf_lab.data.language.classes import read_classes
from rlhf_lab.data.mapping import Flags
from tests.preferences import aim_pairs, write_arrays, write_lines

CASES = Path(__file__).with_name("cases")
PAIR = {"prompt": "p", "response_a": "x", "response_b": "y"}
SIDES = {"response_a": "answer1", "response_b": "answer2"}


def saved(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def lines(export):
    return [json.loads(line) for line in export.content.splitlines()]


def again(folder, export, **columns):
    return Preferences.load(saved(folder, f"again{export.suffix}", export.content), **columns)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("models.csv", '"good\nline",bad,gpt,llama', 'bad,"good\nline",llama,gpt'),
        ("repeated_header.csv", "p,g,b,", "p,b,g,"),
        ("grades.csv", "p,g,b,-1", "p,g,b,1"),
        ("scores.csv", "g,b,5,1", "g,b,1,5"),
        ("one_hot.jsonl", '_a": 1, "winner_model_b": 0', '_a": 0, "winner_model_b": 1'),
        ("wrapped.json", '"chosen":"g","rejected":"b"', '"chosen":"b","rejected":"g"'),
        ("weighted_preferences.csv", ",1.97", ",1.03"),
    ],
)
def test_a_reversed_vote_changes_its_own_cells_and_no_other_byte(name, old, new):
    text = (CASES / name).read_bytes().decode()
    old, new = (one.replace("\n", "\r\n") if "good\r" in text else one for one in (old, new))
    export = Preferences.load(CASES / name).export(reversed=[0])
    assert old in text
    assert (export.suffix, export.content.decode()) == (
        Path(name).suffix,
        text.replace(old, new, 1),
    )


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        *[(name, {}) for name in ("models.csv", "repeated_header.csv", "grades.csv", "scores.csv")],
        *[(name, {}) for name in ("one_hot.jsonl", "wrapped.json", "sheets.xlsx", "far_cell.xlsx")],
        *[(name, {}) for name in ("arena55k.csv", "pandas_to_csv.csv", "repeat_header.csv")],
        *[(name, {}) for name in ("openai_dpo.jsonl", "sharegpt.jsonl", "ultrafeedback.jsonl")],
        ("helpsteer_ratings.jsonl", {}),
        ("labelstudio.json", SIDES),
        ("labelstudio_min.json", SIDES),
    ],
)
def test_every_layout_is_read_back_with_its_changes_and_checks(name, columns, tmp_path):
    data = Preferences.load(CASES / name, **columns)
    export = data.export(dropped=[1], reversed=[0], checked=[0])
    back, rest = again(tmp_path, export, **columns), range(2, len(data))
    assert export.suffix == Path(name).suffix and b'"format"' not in export.content
    (prompt, a, b), label = data.row(0), data.votes.label[0]
    assert (back.row(0), back.votes.label[0]) in [((prompt, a, b), 1 - label), ((prompt, b, a), 0)]
    assert [back.row(at - 1) for at in rest] == [data.row(at) for at in rest]
    assert back.votes.label[1:].tolist() == data.votes.label[2:].tolist()
    assert back.votes.checked.tolist() == [True] + [False] * len(rest)


def test_alpaca_evals_preference_is_a_chance():
    labels = Preferences.load(CASES / "weighted_preferences.csv").votes.label
    assert labels[:3].tolist() == [0.97, 0.04, 0.06]


@pytest.mark.parametrize(
    ("label", "columns", "expected"),
    [
        ("Model_A", {}, "Model_B"),
        ("left is better", {}, "right is better"),
        (0.9, {"a_wins": 0, "b_wins": 1}, 0.1),
        ("-2,5", {"a_wins": -1, "b_wins": 1}, "2,5"),
        (2, {"a_wins": [1, 2, 3], "b_wins": [5, 6, 7], "tie": 4}, 6),
        ("A>>B", {"a_wins": ["A>B", "A>>B"], "b_wins": ["B>A", "B>>A"]}, "B>>A"),
        (True, {"a_wins": True, "b_wins": False}, False),
        ("old", {"a_wins": "old", "b_wins": "new"}, "new"),
        ("tie", {}, "tie"),
    ],
)
def test_a_label_becomes_its_mirror_image(label, columns, expected):
    export = Preferences.load([PAIR | {"winner": label}], **columns).export(reversed=[0])
    assert export.content.decode() == json.dumps(PAIR | {"winner": expected}) + "\n"


@pytest.mark.parametrize(
    ("before", "after", "columns"),
    [
        (
            '"chosen": "x", "rejected": "y", "meta": {"chosenScore": 1.10, "rejectedScore": 2E0}',
            '"chosen": "y", "rejected": "x", "meta": {"chosenScore": 2E0, "rejectedScore": 1.10}',
            {},
        ),
        (
            '"text_j": "é", "text_k": "y", "votes_j": 9, "votes_k": 2',
            '"text_j": "y", "text_k": "é", "votes_j": 2, "votes_k": 9',
            {"chosen": "text_j", "rejected": "text_k"},
        ),
        (
            '"good": {"t": "x", "by": "m"}, "bad": {"t": "y", "by": "n"}',
            '"good": {"t": "y", "by": "n"}, "bad": {"t": "x", "by": "m"}',
            {"chosen": "good.t", "rejected": "bad.t"},
        ),
        ('"out": ["x", "y"]', '"out": ["y", "x"]', {"chosen": "out.0", "rejected": "out.1"}),
        (
            '"responses": ["x", "y"], "scores": "[1, 5]"',
            '"responses": ["x", "y"], "scores": "[5, 1]"',
            {},
        ),
        (
            '"answers": [{"answer": "x", "rank": 1}, {"answer": "y", "rank": 2}]',
            '"answers": [{"answer": "x", "rank": 2}, {"answer": "y", "rank": 1}]',
            {},
        ),
    ],
)
def test_what_belongs_to_a_side_moves_with_it(before, after, columns, tmp_path):
    path = saved(tmp_path, "a.jsonl", f'{{"prompt":"p", {before}}}\r\n' * 2)
    content = Preferences.load(path, **columns).export(reversed=[1]).content.decode()
    assert content == f'{{"prompt":"p", {before}}}\r\n{{"prompt":"p", {after}}}\r\n'


def test_a_copy_of_the_chosen_chat_follows_it():
    chats = [[{"role": "assistant", "content": text}] for text in "xy"]
    record = {"prompt": "p", "chosen": chats[0], "rejected": chats[1], "messages": chats[0]}
    (new,) = lines(Preferences.load([record]).export(reversed=[0]))
    assert new["messages"] == new["chosen"] == chats[1]


@pytest.mark.parametrize(
    "values",
    [("response_a", "response_b"), (["response_a", "response_b"], ["response_b", "response_a"])],
)
def test_each_persons_answer_is_changed_within_a_tools_record(values):
    first, second = values
    answers = [{"value": first, "user_id": who} for who in "uvw"]
    data = Preferences.load([{"id": 7, "fields": PAIR, "responses": {"best": answers}}])
    (new,) = lines(data.export(dropped=[0], reversed=[2], checked=[2]))
    assert new["id"] == 7 and new["responses"]["best"] == [
        {"value": first, "user_id": "v", "checked": False},
        {"value": second, "user_id": "w", "checked": True},
    ]
    assert Preferences.load([new]).votes.checked.tolist() == [False, True]


def test_pairs_that_cannot_change_alone_get_a_line_each_with_the_other_columns():
    record = {"id": "007", "prompt": "p", "responses": ["x", "y", "z"], "scores": [1, 5, 1]}
    new = lines(Preferences.load([record]).export(dropped=[0], checked=[2]))
    assert [(one["id"], one["checked"]) for one in new] == [("007", False), ("007", True)]


@pytest.mark.parametrize(("no", "yes"), [("0", "1"), ("FALSE", "TRUE"), ("", "true")])
def test_a_checked_column_is_kept_and_updated_in_its_own_spelling(no, yes, tmp_path):
    text = "prompt,Checked,chosen,rejected\np,{},x,y\nq,{},x,y\n"
    data = Preferences.load(saved(tmp_path, "a.csv", text.format(no, no)))
    assert data.export(checked=[1]).content.decode() == text.format(no, yes)


def test_a_check_marks_only_the_annotators_whom_it_confirms(tmp_path):
    columns = {"winner": ["u", "v", "w"]}
    data = Preferences.load([PAIR | {"u": "a", "v": "tie", "w": "b"}], **columns)
    back = again(tmp_path, data.export(reversed=[2], checked=[0, 2]), **columns)
    assert back.votes.label.tolist() == [0, 0.5, 0]
    assert back.votes.checked.tolist() == [True, False, True]


@settings(max_examples=60)
@given(
    st.lists(st.text("ab ,;\t\n\"'é=", max_size=6), min_size=3, max_size=3),
    st.sampled_from(",;"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_survives_an_export(tmp_path_factory, texts, delimiter, quoting):
    def table(*rows):
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
        return text.getvalue().encode()

    header, (note, a, b) = ["note", "prompt", "chosen", "rejected"], (f"x{t}" for t in texts)
    path = saved(tmp_path_factory.mktemp("table"), "a.csv", table(header, [note, "p", a, b]))
    assert Preferences.load(path).export(reversed=[0]).content == table(header, [note, "p", b, a])


def test_a_workbook_keeps_its_other_sheets_styles_and_formulas():
    def cells(book):
        every = (cell for sheet in book for row in sheet.rows for cell in row)
        return {
            (c.parent.title, c.coordinate): (c.value, c.data_type, c.number_format) for c in every
        }

    before = cells(book := openpyxl.load_workbook(CASES / "sheets.xlsx"))
    content = Preferences.load(CASES / "sheets.xlsx").export(reversed=[0]).content
    chosen, rejected = ((book.sheetnames[0], cell) for cell in ("C2", "D2"))
    assert len(book.sheetnames) == 2
    assert cells(openpyxl.load_workbook(io.BytesIO(content))) == before | {
        chosen: before[rejected],
        rejected: before[chosen],
    }


def test_formulas_follow_the_rows_that_move_up(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "my votes"
    book.active.append(["prompt", "chosen", "rejected", "length"])
    for row in range(2, 6):
        book.active.append([f"p{row}", "x", "y", f"=LEN(B{row})"])
    book.active.merge_cells("F5:G5")
    book.create_sheet("sums")["A1"] = "=SUM('my votes'!$D$2:$D$5)+D5"
    book.save(tmp_path / "a.xlsx")
    new = openpyxl.load_workbook(io.BytesIO(Preferences.load(tmp_path / "a.xlsx").without([0, 2])))
    assert [row[:4] for row in new.active.values][1:] == [
        ("p3", "x", "y", "=LEN(B2)"),
        ("p5", "x", "y", "=LEN(B3)"),
    ]
    assert str(new.active.merged_cells) == "F3:G3"
    assert new["sums"]["A1"].value == "=SUM('my votes'!$D$2:$D$3)+D5"


def test_shards_become_one_file_of_their_format(tmp_path):
    for at, name in enumerate("pq"):
        saved(tmp_path, f"{at}.csv", f"prompt;chosen;rejected\n{name};x;y")
        columns = {"prompt": [name, "r"], "chosen": ["x"] * 2, "rejected": ["y"] * 2}
        table = pyarrow.table(columns | {"n": pyarrow.array([1, None], pyarrow.int8())})
        pyarrow.parquet.write_table(table, tmp_path / f"{at}.parquet")
    export = Preferences.load(f"{tmp_path}/*.csv").export(reversed=[1], checked=[1])
    assert export == (".csv", b"prompt;chosen;rejected;checked\np;x;y;false\nq;y;x;true")
    export = Preferences.load(f"{tmp_path}/*.parquet").export([1], [2], [2])
    new = pyarrow.parquet.read_table(io.BytesIO(export.content))
    assert new.schema == table.schema.append(pyarrow.field("checked", pyarrow.bool_()))
    assert new.to_pydict()["chosen"] == ["x", "y", "x"]
    assert new.to_pydict()["checked"] == [False, True, False]


def test_json_by_column_stays_by_column(tmp_path):
    columns = {"prompt": {"0": "p", "1": "q"}, "chosen": {"0": "x", "1": "x"}}
    path = saved(tmp_path, "a.json", json.dumps(columns | {"rejected": {"0": "y", "1": "y"}}))
    assert json.loads(Preferences.load(path).export([0], [1], [1]).content) == {
        "prompt": {"1": "q"},
        "chosen": {"1": "y"},
        "rejected": {"1": "x"},
        "checked": {"1": True},
    }


def test_arrays_gain_their_checks_and_a_pickle_among_them_is_left_out(tmp_path, caplog):
    arrays = aim_pairs(4)[0] | {"id": np.arange(4), "meta": np.array({})}
    export = Preferences.load(write_arrays(tmp_path / "a.npz", arrays)).export([0], [1], [1])
    back = again(tmp_path, export).votes
    assert (back.label[0], back.checked.tolist()) == (1 - arrays["label"][1], [True, False, False])
    assert np.load(io.BytesIO(export.content))["id"].tolist() == [1, 2, 3]
    assert "meta" in caplog.text


def test_a_file_that_changed_after_it_was_read_is_not_exported(tmp_path):
    data = Preferences.load(write_lines(tmp_path / "a.jsonl", [PAIR | {"winner": "a"}] * 3))
    write_lines(tmp_path / "a.jsonl", [PAIR | {"winner": "a"}] * 2)
    with pytest.raises(LabError, match="has changed since it was read"):
        data.export([0])


def test_na_is_no_class_unless_other_labels_are_named_as_missing():
    data = read_classes(CASES / "classes_with_na.csv", Flags(), None, None)
    assert (data.classes, np.isnan(data.votes.label).sum()) == (["1", "2", "3"], 8)
    assert "'NA' is taken as no answer: 8" in str(data.reading)
    assert "NA" in read_classes(CASES / "classes_with_na.csv", Flags(skip="?"), None, None).classes


def test_classes_are_relabelled_and_read_back_as_checked(tmp_path):
    path = saved(tmp_path, "a.csv", 'text,label,n,n\n"one",x,1,2\ntwo,y,3,4\nthree,y,5,6\n')
    export = read_classes(path, Flags(), None, None).export([1], {0: 1}, [0])
    assert export.content == b'text,label,n,n,checked\n"one",y,1,2,true\nthree,y,5,6,false\n'
    path.write_bytes(export.content + b"four,x,7,8,\n")
    assert read_classes(path, Flags(), None, None).votes.checked.tolist() == [True, False, False]
