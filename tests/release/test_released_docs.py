"""What release 0.2's docs show still works, or else the changelog names it."""

import inspect
import json
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

from rlhf_lab.commands import parser
from rlhf_lab.core.nodes import parameters
from tests.helpers import ROOT
from tests.slow.test_manual import train

SHOWN = json.loads(Path(__file__).with_name("docs_0_2.json").read_text())
BREAKS = (ROOT / "CHANGELOG.md").read_text().partition("\n## 0.2")[0]
NAMED = {word for code in BREAKS.split("`")[1::2] for word in re.findall(r"\w+", code)}


def lost(path, arguments):
    """The first part of the path that is gone, or else its name with any arguments it has lost."""
    words = path.split(".")
    for end, word in enumerate(words, 1):
        try:
            found = pkgutil.resolve_name(".".join(words[:end]))
        except (ImportError, AttributeError):
            return {word}
    if not arguments:
        return set()
    taken = parameters(found) if isinstance(found, type) else inspect.signature(found).parameters
    gone = {*arguments} - taken.keys()
    return gone and gone | {words[-1]}


def test_every_name_is_where_it_was_and_takes_its_arguments():
    gone = {path: lost(path, arguments.split()) for path, arguments in SHOWN["names"].items()}
    assert not {path: words - NAMED for path, words in gone.items() if words - NAMED}


@pytest.mark.parametrize("line", SHOWN["commands"])
def test_every_command_is_accepted(line):
    name, *words = shlex.split(line)
    if name == "train":
        train(words, tiny=None, folder=None, runs=False)  # composes its config, and checks it
    else:
        assert callable(parser().parse_args([name, *words]).command)
