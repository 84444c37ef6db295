"""Public data sets, downloaded on first use from pinned addresses."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import yaml
from platformdirs import user_cache_path
from rich.progress import DownloadColumn, Progress

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.files import atomic_write

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class DataSet:
    credit: str  # who made it, and its licence
    address: str  # of a folder
    files: dict[str, Sequence[str]]  # by our name: the path under `address`, and its SHA-256


DATA_SETS = {
    name: DataSet(**entry)
    for name, entry in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()).items()
}


def is_public(name: str) -> bool:
    folder, _, file = name.partition("/")
    return folder in DATA_SETS and file in DATA_SETS[folder].files


def locate(source: str) -> Path:
    """A user's file or, failing that, the public one of this name."""
    path = Path(source).expanduser()
    if path.exists():
        return path
    if not is_public(source):
        raise LabError(f"{source} does not exist.")
    return fetch(source)


def fetch(name: str) -> Path:
    """The checked local copy of DATA_SET/FILE, under RLHF_LAB_DATA."""
    folder, _, file = name.partition("/")
    data_set = DATA_SETS[folder]
    remote, digest = data_set.files[file]
    root = os.environ.get("RLHF_LAB_DATA") or user_cache_path("rlhf-lab")
    path, address = Path(root).expanduser() / name, f"{data_set.address}/{remote}"
    if not path.exists():
        log.info(f"Downloading {name}. {data_set.credit}")
        try:
            _download(address, path, digest)
        except (OSError, HTTPException) as error:
            raise LabError(
                f"The download failed ({first_line(error)}). Save {address} as {path} yourself, "
                "or point RLHF_LAB_DATA at a folder that has it."
            ) from error
    elif hashlib.sha256(path.read_bytes()).hexdigest() != digest:
        raise LabError(f"{path} is not the published file. Move it away to download it again.")
    return path


def _download(address: str, path: Path, digest: str) -> None:
    received = hashlib.sha256()
    columns = *Progress.get_default_columns(), DownloadColumn()
    with urlopen(address, timeout=TIMEOUT_SECONDS) as response:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file, Progress(*columns) as progress:
            task = progress.add_task(path.name, total=response.length)
            while piece := response.read(2**16):
                file.write(piece)
                received.update(piece)
                progress.advance(task, len(piece))
            if received.hexdigest() != digest:
                raise OSError("what arrived has the wrong SHA-256")
