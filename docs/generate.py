"""Writes the config reference and the API page: `python docs/generate.py`."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from docs import api
from rlhf_lab.config.combinations import LEARNERS, check_combination, expected_traits
from rlhf_lab.config.compose import CHOICES, compose_request
from rlhf_lab.config.keys import CONF
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_text
from rlhf_lab.core.nodes import Config

PAGE = Path(__file__).with_name("config.md")
# Settings with no default. Only the id makes a difference to the tables.
REQUIRED = {
    "env=chat": "env.path=FILE",
    "env=gym": "env.id=Pendulum-v1",
    "env=vector": "env.id=Pendulum-v1",
    "env=offline": "env.path=FILE",
    "env=text_preferences": "env.path=FILE",
    "reward_model=pdeil": "reward_model.demonstrations=FILE",
}
OPENING = """# Config reference

<!-- Written by docs/generate.py. -->

Pick an option with `GROUP=OPTION`, and set a key with `KEY=VALUE`. `--cfg job` prints the config
that a command would use. Files under `conf/tuned/` adjust an algorithm or a reward model to a
family of tasks, and the command line wins over them. None depends on the noise, which is unknown.
They can set `steps`, so give `steps=` yourself when you compare algorithms.

## What goes together

An environment trains with any algorithm and any reward model that both have a tick in its row. The
rest are refused at once, with the reason and an alternative. `gym` stands for a task like Pendulum:
`sac` needs bounded continuous actions, and it and `pdeil` need vector observations. `cpl` needs
a reward model that learns from labels.
"""


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


@functools.cache
def composed(*words: str) -> Config:
    return compose_request([*(REQUIRED[w] for w in words if w in REQUIRED), *words]).config


def suits(config: Config, group: str) -> bool:
    try:
        check_combination(config, expected_traits(config), [group])
    except LabError:
        return False
    return True


def combinations(group: str) -> Iterator[str]:
    yield _row("`env`", *(f"`{option}`" for option in options(group)))
    yield _row("---", *[":-:"] * len(options(group)))
    for env in options("env"):
        configs = (composed(f"env={env}", f"{group}={option}") for option in options(group))
        yield _row(f"`{env}`", *("✓" * suits(config, group) for config in configs))


def keys() -> Iterator[str]:
    yield from (_row("Key", "Default", "Meaning"), _row(*["---"] * 3))
    section = ""
    for line in (CONF / "config.yaml").read_text().partition("\nhydra:")[0].splitlines():
        if opened := re.fullmatch(r"(\w+):", line):
            section = f"{opened[1]}."
        elif found := re.fullmatch(r"( *)([a-z]\w*): (.+?)  # (.+)", line):
            yield _row(f"`{section * bool(found[1])}{found[2]}`", f"`{found[3]}`", found[4])


def described(group: str) -> Iterator[str]:
    for option in options(group):
        text = (CONF / group / f"{option}.yaml").read_text().removeprefix("# @package _global_\n")
        opening = text[: re.search(r"^[^#]", text, re.MULTILINE).start()]  # type: ignore[union-attr]
        about = " ".join(line[2:] for line in opening.splitlines())
        yield f"- [`{option}`](../conf/{group}/{option}.yaml): {about}"


def sections() -> dict[str, str]:
    defaults = composed()["choices"]
    found = {"keys": "## Keys of every run\n\n" + "\n".join(keys())}
    found["options"] = "## Options\n\nEach file explains its own keys beside their defaults."
    for group in *CHOICES, "experiment":
        default = f" (default: `{defaults[group]}`)" if group in defaults else ""
        found[group] = f"### `{group}`{default}\n\n" + "\n".join(described(group))
    return found


def page() -> str:
    tables = ("\n".join(combinations(group)) for group in LEARNERS)
    return "\n\n".join([OPENING.rstrip(), *tables, *sections().values()]) + "\n"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    write_text(PAGE, page())
    write_text(api.PAGE, api.page())
