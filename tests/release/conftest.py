import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from rlhf_lab.commands import parser
from tests.helpers import _blank

HERE = Path(__file__).parent

same_draws = pytest.mark.skipif(
    torch.randint(2**31, (1,), generator=torch.Generator().manual_seed(0)) != 398764591,
    reason="older releases of PyTorch draw other large integers, and so seed other episodes",
)


def mostly_slow(cases, *quick):
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]


def lab(line):
    arguments = vars(parser().parse_args(line.split()))
    return arguments.pop("command")(**arguments)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def known_of(release):
    """What its script noted as it made the folder."""
    return json.loads((HERE / f"known_{release.replace('.', '_')}.json").read_text())


@pytest.fixture
def release(request):
    return request.module.RELEASE


@pytest.fixture
def project(release, tmp_path, monkeypatch):
    """Works in a copy of a user's folder, as that release left it.

    A user of 0.1 has since taken the changelog's upgrade steps in their own modules.
    """
    folder = shutil.copytree(HERE / release, tmp_path / "project")
    if release == "0.1":
        for path in [*HERE.glob("0.2/*.py"), *HERE.glob("0.1-upgraded/*.py")]:
            shutil.copy(path, folder)
    for record in [folder / "audit/audit.json", *folder.glob("ranking/ranking.json")]:
        record.write_text(record.read_text().replace("/project", str(folder)))
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    own = [path.stem for path in folder.glob("*.py")]
    monkeypatch.setenv("RLHF_LAB_TRUST", ",".join(own))
    for name in own:  # today's docs have examples of the same names
        monkeypatch.delitem(sys.modules, name, raising=False)
    with patch("rlhf_lab.reports.curves.png", _blank):
        yield folder
    for name in own:
        sys.modules.pop(name, None)
