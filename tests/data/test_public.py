import hashlib
import logging
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from rlhf_lab import LabError
from rlhf_lab.data import public
from rlhf_lab.data.control.demonstrations import read_demonstrations
from tests.helpers import SPEC


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The file that a loopback server offers as toy/shown.npz."""
    file = tmp_path / "remote.npz"
    np.savez(file, obs=[[1.0], [2.0]], actions=[0.0, 0.5])
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    files = {"shown.npz": (file.name, hashlib.sha256(file.read_bytes()).hexdigest())}
    data_set = public.DataSet("Toy licence.", f"http://127.0.0.1:{server.server_port}", files)
    monkeypatch.setattr(public, "DATA_SETS", {"toy": data_set})
    monkeypatch.setenv("RLHF_LAB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield file
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once_with_its_licence(published, caplog):
    with caplog.at_level(logging.INFO):
        assert public.fetch("toy/shown.npz").read_bytes() == published.read_bytes()
        published.unlink()
        assert read_demonstrations("toy/shown.npz", SPEC).obs.tolist() == [[1], [2]]
    assert caplog.text.count("Toy licence.") == 1


@pytest.mark.parametrize("cause", ["SHA256", "404"])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(published, cause, tmp_path):
    published.unlink() if cause == "404" else published.write_bytes(b"something else")
    with pytest.raises(
        LabError, match=rf"{cause}.*Save http.*remote\.npz as .*data/toy/shown\.npz"
    ):
        public.fetch("toy/shown.npz")
    assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


def test_a_changed_local_copy_is_refused_and_kept(published):
    path = public.fetch("toy/shown.npz")
    path.write_bytes(b"edited")
    with pytest.raises(LabError, match="not the published file"):
        public.fetch("toy/shown.npz")
    assert path.read_bytes() == b"edited"
