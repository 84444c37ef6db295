"""What each release's docs show still works, or else the changelog names it."""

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

SHOWN = {
    path.stem.removeprefix("docs_").replace("_", "."): json.loads(path.read_text())
    for path in sorted(Path(__file__).parent.glob("docs_*.json"))
}
COMMANDS = dict.fromkeys(line for shown in SHOWN.values() for line in shown["commands"])


def named_since(release):
    later = (ROOT / "CHANGELOG.md").read_text().partition(f"\n## {release}")[0]
    return {word for code in later.split("`")[1::2] for word in re.findall(r"\w+", code)}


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


@pytest.mark.parametrize("release", SHOWN)
def test_every_name_is_where_it_was_and_takes_its_arguments(release):
    names, named = SHOWN[release]["names"], named_since(release)
    gone = {path: lost(path, arguments.split()) for path, arguments in names.items()}
    assert not {path: words - named for path, words in gone.items() if words - named}


@pytest.mark.parametrize("line", COMMANDS)
def test_every_command_is_accepted(line):
    name, *words = shlex.split(line)
    if name == "train":
        train(words, tiny=None, folder=None, runs=False)  # composes its config, and checks it
    else:
        flags, rest = parser().parse_known_args([name, *words])
        assert callable(flags.command) and (name == "tune" or not rest)
