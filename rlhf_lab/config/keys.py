"""Where the configs are, what their top-level keys mean, and how two of them compare."""

import re
import shlex
from pathlib import Path
from typing import Any

from rlhf_lab.core.nodes import Config, flatten, is_part, is_ref, parts_of

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the configs inside the package; a checkout keeps them beside it.
CONF = (
    _PACKAGE / "conf" if (_PACKAGE / "conf" / "config.yaml").is_file() else _PACKAGE.parent / "conf"
)
GROUPS = ("reward_model", "algo", "env", "noise_model", "annotator")
PARTS = (*GROUPS, "labels", "sampler", "encoder")
OPTIONAL_PARTS = ("encoder",)  # only tasks on text have one
ADDRESS = ("annotator.host", "annotator.port")
# These say where and how a run is carried out, not what it is.
HARDWARE = ("device", "threads", "tf32", "bfloat16", "compile", "deterministic")
CIRCUMSTANCES = (*HARDWARE, "checkpoint_seconds", "wandb", "resume")
TASK_KEYS = ("env", "env.id", "env.path")
REFERENCES = "env", "constant"  # reward models that use no labels: a ceiling and a floor


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_noise(key: str) -> bool:
    return key.split(".")[0] == "noise_model"


def is_circumstance(key: str) -> bool:
    return key.split(".")[0] in CIRCUMSTANCES or key in ADDRESS


def is_within(key: str, outer: str) -> bool:
    return f"{key}.".startswith(f"{outer}.")


def as_override(key: str, text: object) -> str:
    """KEY=TEXT, quoted so that it can be pasted: for Hydra first, and then for the shell."""
    return shlex.quote(f"{key}={for_hydra(text)}")


def for_hydra(text: object) -> str:
    """Quoted, if Hydra would otherwise read anything but this text."""
    value = str(text)
    if not re.fullmatch(r"[\w/.@+-]+", value, re.ASCII):
        escaped = re.sub(r'(\\*)("|$)', lambda m: 2 * m[1] + m[2].replace('"', '\\"'), value)
        value = '"' + escaped.replace("${", "\\${") + '"'
    return value


def has_choices(config: Any) -> bool:
    """Whether something read from a file has the outline of a run's config."""
    choices = config.get("choices") if isinstance(config, dict) else None
    return isinstance(choices, dict) and {*GROUPS} <= config.keys() & choices.keys()


def settings(config: Config) -> Config:
    """Each setting once, under its dotted key."""
    own = {key: value for key, value in config.items() if key not in ("choices", "given")}
    return flatten(_without_wiring(own, {}))


def differing_keys(first: Config, second: Config) -> list[str]:
    """Where a group's choice differs, the group alone is named."""
    groups = [group for group in GROUPS if first["choices"][group] != second["choices"][group]]
    a, b, absent = settings(first), settings(second), object()
    keys = [key for key in a | b if a.get(key, absent) != b.get(key, absent)]
    return groups + [key for key in keys if key.split(".")[0] not in groups]


def keys_changed_by_user(stored: Config, asked: Config) -> list[str]:
    """The differing keys, but for those that differ only because our defaults have changed."""
    had, now = settings(stored), asked["given"]
    then = stored["given"] or now | {"keys": ["seed"]}  # release 0.1 did not record them
    keys = [*then["keys"], *now["keys"]]
    if then["presets"] != now["presets"]:
        keys += had
    differing = (key for key in differing_keys(stored, asked) if not is_circumstance(key))
    return [key for key in differing if key in GROUPS or any(is_within(key, k) for k in keys)]


def _without_wiring(node: Config, parent: Config) -> Config:
    """Drops references, and the settings that a part takes from its parent by interpolation."""
    absent = object()
    own = {k: v for k, v in node.items() if not is_ref(v) and parent.get(k, absent) != v}
    shorthand = {k: v for k, v in node.items() if k != "_target_"} if is_part(node) else {}
    return own | {key: _without_wiring(part, shorthand) for key, part in parts_of(own).items()}
