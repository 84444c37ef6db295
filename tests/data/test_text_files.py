import gzip
import json
import unicodedata

import pytest

from rlhf_lab import LabError
from rlhf_lab.core.files import write_csv
from rlhf_lab.data.language.conversations import read_conversations
from rlhf_lab.data.language.labelled import read_classes, read_tags
from rlhf_lab.data.language.prompts import read_prompts
from rlhf_lab.data.language.questions import dialogue_acts, read_questions, train_and_test
from rlhf_lab.data.language.splits import read_splits, tenth
from tests.helpers import make_loop, public_data, quick

ROWS = [('Say "café", twice', "food"), ("Goal", "sport")]
CSV = 'text,label\n"Say ""café"", twice",food\nGoal,sport\n'


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", CSV.encode("utf-16")),
        ("a.csv", CSV.encode("cp1252")),
        ("a.csv", unicodedata.normalize("NFD", CSV)),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("a.csv", 'My data\n\n Text ;LABEL\n"Say ""café"", twice";food\n;\nGoal;sport'),
        ("a.tsv", '\tnews_title\tlabel\n0\t"Say ""café"", twice"\tfood\n1\tGoal\tsport\n'),
        ("a.tsv", 'text\tlabel\nSay "café", twice\tfood\nGoal\tsport\n'),
        ("a.jsonl", "\n".join(json.dumps({"text": t, "label": c}) for t, c in ROWS)),
    ],
    ids=range(10),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, content):
    items = read_classes(saved(tmp_path, name, content), None, None)
    assert [(*item.pieces, *item.labels) for item in items] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "words,label\na,b\n", "line 1.*env.text_column"),
        ("a.csv", "text,label\na,b\nc,d,e\n", "line 3 has 3 cells"),
        ("a.csv", 'text,label\n"a,b\nc,d\n', "line 2: a quotation mark"),
        ("a.csv", "text,label\na,b\nc,\n", "line 3"),
        ("a.csv", "text,label\na,1\nc,NA\n", "line 3 has no label, only NA"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text": ', "line 2 is not valid JSON"),
        ("a.csv", b"PK\x03\x04\x00\x00\x08", "not a text file"),
    ],
)
def test_a_broken_table_is_named_by_line(tmp_path, name, content, message):
    with pytest.raises(LabError, match=f"{name}.*{message}"):
        read_classes(saved(tmp_path, name, content), None, None)


def test_conll_with_document_marks_more_columns_and_io_tags(tmp_path):
    text = "-DOCSTART- -X- O\n\nAda NN I-PER\nBola NN I-PER\nran VB O\n\n\nKano\tB-LOC\n"
    first, second = read_tags(saved(tmp_path, "a.conll", text))
    assert (first.pieces, first.labels) == (("Ada", "Bola", "ran"), ("B-PER", "I-PER", "O"))
    assert second.labels == ("B-LOC",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train_clean_noisy_labels", "text,label\na,x\nc,y\n", "noisy_labels.csv, line 3"),
        ("train_clean_noisy_labels", "text,label\na,x\n", "train_clean.csv, line 3"),
        ("train_noisy", "text,label\nd,x\ne,z\n", "train_noisy.csv, line 3.*'z'"),
        ("train_clean", "text,label\na,x\nb,y\nc,X\n", "line 4: 'X' is spelled 'x'"),
        ("test", "text,label\nd,z\n", "test.csv, line 2.*'z'"),
    ],
)
def test_files_that_do_not_agree_are_named_by_line(tiny, tmp_path, name, content, message):
    for file in "train_clean", "test":
        saved(tmp_path, f"{file}.csv", "text,label\na,x\nb,y\n")
    saved(tmp_path, f"{name}.csv", content)
    with pytest.raises(LabError, match=message):
        make_loop(quick(*tiny.task("topics"), f"env.path={tmp_path}"))


def test_no_text_is_on_both_sides_of_a_split(tiny):
    file = str(tiny / "topics/train_clean.tsv")
    splits = read_splits(file, lambda path: read_classes(path, None, None) * 2)
    train, dev, test = ({i.pieces for i in s} for s in (splits.train, splits.dev, splits.test))
    assert dev and test and not (train & dev or train & test or dev & test)
    train, test = train_and_test(lambda path: read_questions(path, None, None), file, file)
    assert (len(train), len(test)) == (0, 200)


TALK = [[f"Hello {n}!", "Hi, you.", "Bye"] for n in range(30)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n \n".join("\n".join(lines) for lines in TALK)),
        ("a.json", json.dumps(TALK)),
        ("a.jsonl", "\n".join(json.dumps({"turns": [*lines, " "]}) for lines in [*TALK, ["One"]])),
        ("a.json", json.dumps([{"messages": [{"content": t} for t in lines]} for lines in TALK])),
        ("a.csv", "id,text\n" + "".join(f'{n},"{t}"\n' for n, c in enumerate(TALK) for t in c)),
    ],
    ids=range(5),
)
def test_conversations_in_any_format(tmp_path, name, content):
    train, held = read_conversations(str(saved(tmp_path, name, content)))
    assert held and sorted(train + held) == sorted(TALK)


def test_a_broken_conversation_or_prompt_is_named_by_line(tmp_path):
    with pytest.raises(LabError, match="line 2: each line must be a text"):
        read_conversations(str(saved(tmp_path, "a.jsonl", '["a", "b"]\n["a", 3]')))
    with pytest.raises(LabError, match="line 3 has no prompt"):
        read_prompts(saved(tmp_path, "a.csv", "n,prompt\n1,a\n2,\n"))
    assert read_prompts(saved(tmp_path, "a.txt", "One, two\r\n\r\nThree")) == ["One, two", "Three"]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "a.csv", [{"text": "=1+1", "score": -1}])
    assert (tmp_path / "a.csv").read_text() == "text,score\n'=1+1,-1\n"


@pytest.mark.slow
def test_the_public_files_are_read_whole():
    topics = read_splits(public_data("hausa_newsclass"), lambda p: read_classes(p, None, None))
    assert [len(items) for items in vars(topics).values()] == [2045, 2045, 3170, 290, 582]
    tags = read_splits(public_data("hausa_ner"), read_tags)
    assert len(tags.train) == len(tags.paired) > 1000
    public_data("dailydialog")
    train, test = dialogue_acts()
    assert not {q.text for q in train} & {q.text for q in test}
    assert sum(q.answer == "promise" for q in test) == len(test) / 4


def test_what_is_held_out_leaves_the_pool_too_and_a_rare_class_stays(tmp_path, caplog):
    rows = [{"text": f"text {at}", "label": "ab"[at % 2]} for at in range(100)]
    next(row for row in rows if tenth(row["text"]) == 0)["label"] = "rare"
    for name in "train.csv", "train_noisy.csv", "test.ods":
        write_csv(tmp_path / name, rows)
    splits = read_splits(str(tmp_path), lambda path: read_classes(path, None, None))
    train, pool, dev, test = (
        {item.pieces for item in items}
        for items in (splits.train, splits.pool, splits.dev, splits.test)
    )
    assert pool == train and dev and test and len(train | dev | test) == 100
    assert not train & (dev | test)
    assert ("rare",) in [item.labels for item in splits.train]
    assert "test.ods is not read" in caplog.text


def test_a_workbook_gives_way_to_a_text_file_of_its_name(tmp_path, caplog):
    write_csv(tmp_path / "train.csv", [{"text": f"text {at}", "label": "a"} for at in range(50)])
    (tmp_path / "Train.xlsx").write_text("never opened")
    assert read_splits(str(tmp_path), lambda path: read_classes(path, None, None)).train
    assert "Train.xlsx is not read" in caplog.text


def test_a_public_data_set_of_another_kind_is_refused():
    with pytest.raises(LabError, match="dailydialog does not exist"):
        read_splits("dailydialog", read_tags)
