import pytest

from rlhf_lab.core.files import atomic_write, strict_json


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as file:
        file.write(b"half")
        raise OSError("full")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_json_has_no_nan():
    assert strict_json({"a": float("nan"), "b": 1}) == '{"a": null, "b": 1}'
