"""What the user set, so that a repeated command is known after our defaults have changed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from rlhf_lab.config.keys import CONF, GROUPS
from rlhf_lab.core.nodes import Config, flatten

# The keys that a choice in these groups decides. Those in GROUPS are compared by name.
DECIDES = {"sampler": "sampler", "reward_net": "reward_model.net"}


def given(overrides: Config, files: Sequence[str], folders: Sequence[Path]) -> dict[str, list[str]]:
    """The `keys` that the user set, and the `presets` of ours that they named.

    Args:
        overrides: Of the command line, each with its value.
        files: The configs that were chosen, such as `algo/ppo`.
        folders: Where the user's own files are.
    """
    keys, presets = set(), {"config", *(name for name in files if name.startswith("experiment/"))}
    for key, value in overrides.items():
        if key.startswith("tuned/"):
            presets.add(f"{key}={value}")
        elif isinstance(value, dict) or key not in (*GROUPS, "experiment"):
            keys |= {*flatten({DECIDES.get(key, key): value})}
    for name in files:
        for own, bases in _own_files(name, folders):
            keys |= own
            presets |= bases
    return {"keys": sorted(keys), "presets": sorted(presets)}


def is_built_in(name: str) -> bool:
    return (CONF / f"{name}.yaml").is_file()


def _own_files(name: str, folders: Sequence[Path]) -> Iterator[tuple[set[str], set[str]]]:
    """For a user's file and those of theirs that it builds on: its keys, and its built-in bases."""
    paths = [path for folder in folders if (path := folder / f"{name}.yaml").is_file()]
    if is_built_in(name) or not paths:
        return
    text, group = paths[0].read_text("utf-8"), name.rpartition("/")[0]
    content, bases = yaml.safe_load(text) or {}, []
    keys = set()
    for entry in content.pop("defaults", []):
        if isinstance(entry, dict):
            keys |= {key for chosen, key in DECIDES.items() if f"override /{chosen}" in entry}
        elif entry != "_self_":
            base = entry.partition("@")[0].removesuffix(".yaml")
            bases.append((base if base.startswith("/") else f"{group}/{base}").lstrip("/"))
    package = "reward_model" if group == "reward_net" else group.partition("/")[0]
    if package and "@package _global_" not in text:
        content = {package: content}
    keys |= {key for key, value in flatten(content).items() if value != {}}
    yield {key for key in keys if not key.startswith("hydra.")}, {*filter(is_built_in, bases)}
    for base in bases:
        yield from _own_files(base, folders)
