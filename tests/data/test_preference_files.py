import csv
import gzip
import io
import json
import pickle

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlhf_lab import LabError
from rlhf_lab.data import limits
from rlhf_lab.data.mapping import Flags, Mapping
from rlhf_lab.data.preferences.base import read_text_preferences, read_trajectory_preferences
from tests.helpers import SPEC
from tests.preferences import aim_pairs, write_arrays, write_lines

HEADER = ["prompt", "response_a", "response_b", "winner", "annotator"]
TABLE = [
    ["Café?", 'Say "oui",\nthen go', "non; merci", "a", "Zoë"],
    ["Sum", "=1+1", "", "b", "Ada"],
    ["Sum", "two", "2", "tie", "Ada"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in TABLE]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(rows=(HEADER, *TABLE), **dialect):
    csv.writer(buffer := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def relabelled(*labels):
    rows = [[*row[:3], label, row[4]] for row, label in zip(TABLE, labels, strict=True)]
    return table([HEADER, *rows]).encode()


def parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), buffer := io.BytesIO())
    return buffer.getvalue()


def read(path, **mapping):
    file = read_text_preferences(path, Flags(**mapping))
    votes = zip(file.votes.row, file.votes.label, file.votes.annotator, strict=True)
    return [(*file.row(row), label, file.votes.names[who]) for row, label, who in votes]


SAVED = {
    "plain.csv": table().encode(),
    "bom.csv": table().encode("utf-8-sig"),
    "utf16.tsv": table(delimiter="\t").encode("utf-16"),
    "windows.csv": table().replace("\n", "\r\n").encode("cp1252"),
    "semicolons.csv": table(delimiter=";").encode(),
    "header.csv": table([[f" {n.title().replace('_', ' ')} " for n in HEADER], *TABLE]).encode(),
    "titled.csv": table([["Our votes"], [], HEADER, TABLE[0], [""] * 5, [], *TABLE[1:]]).encode(),
    "arena.csv": relabelled("model_a", "model_b", "tie (bothbad)"),
    "words.csv": relabelled(" Left", "B", "Draw"),
    "numbered.csv": relabelled("1", "2.0", "TIE"),
    "lines.jsonl": LINES.encode(),
    "lines.jsonl.gz": gzip.compress(LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
    "list.json": json.dumps(RECORDS, indent=2).encode(),
    "by_id.json": json.dumps(dict(enumerate(RECORDS))).encode(),
    "table.parquet": parquet(),
}
EXPECTED = [(*row[:3], label, row[4]) for row, label in zip(TABLE, (0, 1, 0.5), strict=True)]


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved_and_is_cleaned_in_kind(name, tmp_path):
    (path := tmp_path / name).write_bytes(SAVED[name])
    assert read(path) == EXPECTED
    without = read_text_preferences(path, Mapping()).without
    if not name.endswith((".gz", ".parquet")):
        assert without([]) == SAVED[name]
    for row in range(3):
        (cleaned := tmp_path / f"cleaned-{name}").write_bytes(without([row]))
        assert read(cleaned, a_wins=1, b_wins=2) == EXPECTED[:row] + EXPECTED[row + 1 :]


@given(
    st.lists(st.text("ab ,;\t\n\"'é=", max_size=8), min_size=3, max_size=3), st.sampled_from(",;")
)
def test_any_text_survives_a_table(tmp_path_factory, texts, delimiter):
    texts = [f"{mark}{text}." for mark, text in zip("pxy", texts, strict=True)]
    path = tmp_path_factory.mktemp("table") / "votes.csv"
    path.write_text(table([HEADER, [*texts, "b", "Ada"]], delimiter=delimiter))
    assert read(path) == [(*texts, 1, "Ada")]


def user(text):
    return {"role": "user", "content": text}


def bot(text):
    return {"role": "assistant", "content": text}


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "The sky is", "chosen": " blue.", "rejected": " green."},
        {"chosen": "The sky is blue.", "rejected": "The sky is green."},
        {"prompt": [user("The sky is")], "chosen": [bot("blue.")], "rejected": [bot("green.")]},
        {
            "chosen": [user("The sky is"), bot("blue.")],
            "rejected": [user("The sky is"), bot("green.")],
        },
    ],
)
def test_each_of_trls_layouts(record, tmp_path):
    path = write_lines(tmp_path / "pairs.jsonl", [record])
    assert read(path) == [("The sky is", "blue.", "green.", 0, "")]


def test_other_columns_and_labels_are_mapped(tmp_path):
    record = {"task": "Add", "input": "1 1", "x": "2", "y": True, "ann": 1, "bo": 0, "cy": "?"}
    mapping = {"prompt": ["task", "input"], "response_a": "x", "response_b": "y", "skip": "?"}
    path = write_lines(tmp_path / "votes.jsonl", [record])
    votes = read(path, **mapping, winner=["ann", "bo", "cy"], a_wins=1, b_wins=2, tie=0)
    assert votes[:2] == [("Add\n\n1 1", "2", "True", *vote) for vote in [(0, "ann"), (0.5, "bo")]]
    assert np.isnan(votes[2][3])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", relabelled(0, 1, 1), "line 2: .* could mean either.*--a-wins 0 --b-wins 1"),
        ("a.csv", relabelled("a", "maybe", "b"), "line 4: the label 'maybe'.*--skip"),
        ("a.csv", table().encode() + b"p,x,y,a,Ada,more\n", "line 6 has 6 cells"),
        ("a.csv", table().encode() + b'p,"x,y,a,Ada\n', "line 6: a quotation mark"),
        ("a.csv", b"prompt,response_a,response_b,best\np,x,y,a\n", "no 'winner'.*--winner"),
        ("a.csv", table([HEADER]).encode(), "has no rows"),
        ("a.jsonl", LINES.encode()[:-9], "line 3 is not valid JSON"),
        ("a.jsonl", LINES.encode() + b'{"prompt": "p"}', "line 4: there is no 'response_a'"),
        ("a.jsonl", b'{"chosen": "x", "rejected": null}', "line 1 has no rejected"),
        ("a.jsonl", b'{"chosen": "x", "rejected": "y", "format": 2}', "newer format"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-12], "cannot be read"),
        ("a.parquet", parquet()[:-20], "damaged Parquet"),
    ],
)
def test_a_broken_file_is_refused_with_its_line_and_the_cure(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(LabError, match=message):
        read(tmp_path / name)


def test_a_file_past_the_limit_is_refused_however_well_it_is_packed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE", limits.FILE._replace(most=5000))
    (tmp_path / "big.jsonl.gz").write_bytes(gzip.compress(LINES.encode() * 100))
    with pytest.raises(LabError, match=r"more than .* unpacked"):
        read(tmp_path / "big.jsonl.gz")


def test_masked_steps_may_hold_anything_and_the_sides_may_differ_in_length(tmp_path):
    arrays, _ = aim_pairs(4)
    arrays |= {name: arrays[name][:, :2] for name in ("obs_b", "act_b")}
    arrays["mask_a"], arrays["obs_a"][:, 2] = np.tile([1, 1, 0], (4, 1)), np.nan
    pairs = read_trajectory_preferences(write_arrays(tmp_path / "a.npz", arrays)).pairs
    assert pairs.mask.sum(-1).unique().tolist() == [2]
    assert pairs.obs.isfinite().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": [0, 1, 2, 0]}, "row 2 has the label 2"),
        ({"label": [0, 1, 1]}, "3 labels but 4 annotators"),
        ({"obs_b": np.full((4, 3, 1), np.inf)}, "NaN or infinite"),
        ({"obs_a": np.zeros((4, 3, 2)), "obs_b": np.zeros((4, 3, 2))}, "width 2"),
        ({"act_a": np.zeros((4, 2, 1))}, "must too"),
        ({"mask_a": np.zeros((4, 3))}, "hides every step of row 0"),
        ({"annotator": np.array([{}] * 4)}, "pickled"),
        ({"format": 2}, "newer format"),
    ],
)
def test_broken_arrays_are_refused(change, message, tmp_path):
    with pytest.raises(LabError, match=message):
        read_trajectory_preferences(
            write_arrays(tmp_path / "a.npz", aim_pairs(4)[0] | change), SPEC
        )


def test_a_pickle_is_never_loaded(tmp_path):
    (tmp_path / "a.npz").write_bytes(pickle.dumps(aim_pairs(4)[0]))
    with pytest.raises(LabError, match="is a pickle"):
        read_trajectory_preferences(tmp_path / "a.npz")


def test_labels_that_differ_only_in_a_sign_keep_their_own_meanings(tmp_path):
    (path := tmp_path / "signs.csv").write_bytes(relabelled("A>B", "A < B", "a=b"))
    assert read(path, a_wins="A>B", b_wins="A<B", tie="A=B") == EXPECTED
    with pytest.raises(LabError, match="'a=b' is not a, b or tie"):
        read(path, a_wins="A>B", b_wins="A<B")


@pytest.mark.parametrize(
    ("record", "texts"),
    [
        ({"prompt": "Hi"}, ("Hi", "Hi! Can I help?", "History is long.")),
        ({"instruction": "Greet", "input": "Ada"}, ("Greet\n\nAda", "Hello", "No")),
        ({"instruction": "Greet", "input": np.nan}, ("Greet", "Hello", "No")),
        ({"input": "Greet"}, ("Greet", "Hello Ada", "Hello you")),
    ],
)
def test_a_prompt_is_read_whole_and_takes_nothing_from_the_responses(record, texts, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [record | {"chosen": texts[1], "rejected": texts[2]}])
    assert read(path)[0][:3] == texts


def test_pictures_may_have_their_channels_last(tmp_path):
    last = np.random.default_rng(0).integers(256, size=(2, 3, 40, 36, 3), dtype=np.uint8)
    arrays = aim_pairs(2)[0] | {"obs_a": last, "obs_b": last[::-1]}
    file = read_trajectory_preferences(write_arrays(tmp_path / "a.npz", arrays))
    assert file.spec.obs_shape == (3, 40, 36)
    assert (file.pairs.obs[:, 0, :, 1].numpy() == last[..., 1]).all()


def test_padding_is_not_taken_for_actions_out_of_range(tmp_path, caplog):
    arrays = aim_pairs(5)[0] | {"mask_a": np.tile([1, 0, 0], (5, 1))}
    read_trajectory_preferences(write_arrays(tmp_path / "a.npz", arrays))
    assert "clipped" not in caplog.text
