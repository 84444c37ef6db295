"""What the scripts that make each release's folder share. It runs under that release."""

import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import rlhf_lab
from rlhf_lab import cli

RELEASE = Path(rlhf_lab.__file__).resolve().parent.parent
HERE = Path(__file__).resolve().parent


def run(command):
    with patch.object(sys, "argv", ["rlhf-lab", *command.split()]):
        try:
            cli.main()
        except SystemExit as stopped:
            assert stopped.code == 130, stopped.code


def copy_examples():
    """The files that the release's docs/extending.md shows."""
    page = (RELEASE / "docs/extending.md").read_text()
    for source, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", page, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(source)


def shrink(project):
    """Drops plots, exported models and older checkpoints. The folder's path becomes /project."""
    for pattern in "*/*/model", "**/.slots", "**/__pycache__", "**/.hydra":
        for path in list(project.glob(pattern)):
            shutil.rmtree(path)
    for pattern in "*.png", ".lock", "training_args.bin", "README.md":
        for path in list(project.rglob(pattern)):
            path.unlink()
    for folder in project.rglob("checkpoint"):
        for path in sorted(folder.glob("state-*.pt"))[:-1]:
            path.unlink()
    for path in filter(Path.is_file, project.rglob("*")):
        with suppress(UnicodeDecodeError):
            text = re.sub(r"base64,[\w+/=]+", "base64,", path.read_bytes().decode())
            for place, neutral in (project, "/project"), (RELEASE, "/rlhf-lab"):
                text = text.replace(str(place), neutral)
            path.write_bytes(text.encode())
