"""What is past a limit is refused. The files are small, or only claim to be large."""

import gzip
import io
import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from rlhf_lab import LabError, Preferences
from rlhf_lab.data import limits
from rlhf_lab.data.control import logged
from rlhf_lab.data.files import text_files
from rlhf_lab.data.language.classes import read_classes
from rlhf_lab.data.mapping import Flags
from tests.preferences import aim_pairs, write_arrays

CASES = Path(__file__).with_name("cases")
ROWS = [
    {"prompt": "p", "chosen": "x" * 30 * at, "rejected": "y", "annotator": f"u{at}"}
    for at in range(1, 4)
]


def written(path):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), path)
    elif path.suffix == ".npz":
        write_arrays(path, aim_pairs(4)[0] | {"annotator": list("uvwx")})
    elif path.suffix == ".xlsx":
        path.write_bytes((CASES / "far_cell.xlsx").read_bytes())
    elif path.suffix == ".csv":
        path.write_text("\n".join(map(",".join, [ROWS[0], *(row.values() for row in ROWS)])))
    else:
        lines = "\n".join(map(json.dumps, ROWS))
        path.write_text(json.dumps(ROWS) if path.suffix == ".json" else lines)
    return path


def lower(monkeypatch, name, most):
    monkeypatch.setattr(limits, name, limit := getattr(limits, name)._replace(most=most))
    return limit


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[2] / "docs/data-formats.md").read_text()
    every = [one for one in vars(limits).values() if isinstance(one, limits.Limit)]
    assert every and [str(one) for one in every if str(one) not in page] == []


@pytest.mark.parametrize(
    ("name", "most", "suffixes"),
    [
        ("ROWS", 2, ".csv .jsonl .json .parquet .xlsx"),
        ("VOTES", 2, ".csv .npz"),
        ("COLUMNS", 3, ".csv .jsonl .parquet .xlsx"),
        ("CELLS", 11, ".csv .parquet .xlsx"),
        ("ANNOTATORS", 2, ".csv .npz"),
        ("TEXT", 70, ".csv .jsonl .json .parquet"),
        ("LINE", 80, ".csv .jsonl"),
        ("FILE", 100, ".csv .jsonl .parquet"),
        ("DOCUMENT", 100, ".json"),
        ("WORKBOOK", 10_000, ".xlsx"),
        ("ARRAYS", 100, ".npz"),
    ],
)
def test_each_limit_holds_in_each_format(name, most, suffixes, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 16)
    limit = lower(monkeypatch, name, most)
    for suffix in suffixes.split():
        with pytest.raises(LabError, match=f"a{suffix}.* more than {limit}"):
            Preferences.load(written(tmp_path / f"a{suffix}"))


def test_json_on_one_line_may_be_longer_than_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 16)
    lower(monkeypatch, "LINE", 80)
    assert len(Preferences.load(written(tmp_path / "a.json"))) == 3


def test_classes_have_the_same_limit_on_annotators(monkeypatch):
    lower(monkeypatch, "ANNOTATORS", 1)
    with pytest.raises(LabError, match="more than 1 annotators"):
        read_classes(CASES / "classes_with_na.csv", Flags(), None, None)


def test_a_gzip_bomb_and_a_very_wide_table_are_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"\n" * 2**20) * 100)
    with pytest.raises(LabError, match="more than 200 times its packed size"):
        Preferences.load(tmp_path / "a.csv.gz")
    (tmp_path / "a.csv").write_text("prompt,chosen,rejected" + ",c" * 100_000 + "\np,x,y\n")
    with pytest.raises(LabError, match="more than 16,384 columns"):
        Preferences.load(tmp_path / "a.csv")


def test_a_far_cell_is_no_obstacle_but_a_vast_merged_range_is_refused(tmp_path):
    assert len(Preferences.load(CASES / "far_cell.xlsx")) == 6
    merged = b'</sheetData><mergeCells><mergeCell ref="H1:XFD1048576"/></mergeCells>'
    with zipfile.ZipFile(CASES / "far_cell.xlsx") as old:
        parts = {name: old.read(name).replace(b"</sheetData>", merged) for name in old.namelist()}
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
        for name, content in parts.items():
            new.writestr(name, content)
    with pytest.raises(LabError, match="merged or linked cells"):
        Preferences.load(tmp_path / "a.xlsx")


def test_an_array_is_judged_by_the_size_that_it_claims(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 100, 100)}
    np.lib.format.write_array_header_1_0(claim := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("obs_a.npy", claim.getvalue())
    with pytest.raises(LabError, match="more than 8 GiB of arrays"):
        Preferences.load(tmp_path / "a.npz")


def test_too_little_memory_is_a_message(tmp_path, monkeypatch):
    path = written(tmp_path / "a.npz")
    monkeypatch.setattr(logged, "without_wild", lambda values: np.empty(2**60, np.uint8))
    with pytest.raises(LabError, match="does not fit in the memory"):
        Preferences.load(path)
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(available=100))
    with pytest.raises(LabError, match=r"needs about .* GiB of memory"):
        Preferences.load(path)


def test_a_wild_value_is_found_in_any_block_of_features(monkeypatch, caplog):
    monkeypatch.setattr(logged, "BLOCK", 1)
    obs = np.random.default_rng(0).normal(size=(100, 2, 3))
    obs[7, 0, 2] = 1e6
    actions = np.zeros((100, 2), int)
    Preferences.from_arrays(obs_a=obs, obs_b=obs * 0, act_a=actions, act_b=actions, label=[0] * 100)
    assert "1e+06 in row 7, where feature 2" in caplog.text
