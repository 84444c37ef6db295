"""Rewrites a stored config to today's classes, keys and wiring."""

import copy
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import Config, flatten, is_part, parameters, select, target
from rlhf_lab.migrations.wiring import MOVED_KEYS, RENAMED, wired

FORMAT = 3  # of `run.yaml` and `sweep.json`

# Release 0.1's modules and classes that a config could name, each with its name in 0.2.
NAMES_0_1 = {
    **{f"labels.{name}": f"denoisers.{name}" for name in ("adaptive", "confusion", "rime")},
    **{f"labels.{name}": f"queries.{name}" for name in ("epochs", "feedback", "source")},
    "labels.denoiser": "denoisers.base",
    "labels.noise": "noise.base",
    "labels.teachers": "noise.teachers",
    "labels.uneven": "noise.structured_noise",
    "rewards.trainer.Trainer": "rewards.trainer.RewardTrainer",
}
# What its `labels.sampler` could be: the class, and that of its shortlist.
SAMPLERS_0_1 = {
    "uniform": ("Uniform", None),
    "disagreement": ("Disagreement", None),
    "entropy": ("Entropy", None),
    "kcenter": ("KCenter", None),
    "kcenter_disagreement": ("KCenter", "Disagreement"),
    "kcenter_entropy": ("KCenter", "Entropy"),
    "promising": ("Promising", None),
}
# Release 0.2's modules and classes that have moved since.
NAMES_0_2: dict[str, str] = {}
SETTINGS_0_2: dict[str, Config] = {
    "algo": {"mend_texts": False, "reward_format": "auto"},
    "encoder": {"mend_texts": False},
    "env": {"domain_fields": True},
    "reward_model.net": {"endings": False},
}
# In the default folder, 0.2 listed each job under a time of its own, though it ran in the sweep's.
STRAY_TIME_0_2 = re.compile(r"^\.\..*\d\d-\d\d-\d\d-\d{6}[/\\]")


def migrated(config: Config, stored_format: int) -> Config:
    config = copy.deepcopy(config)
    for old in range(stored_format, FORMAT):
        config = STEPS[old](config)
    return config


def migrated_job(job: dict[str, Any], stored_format: int) -> tuple[Config, str, tuple[str, ...]]:
    """An entry of `sweep.json`: its config, its folder and its command."""
    config, folder = migrated(job["config"], stored_format), job["folder"]
    if stored_format <= 2 and not config.get("resume"):
        folder = STRAY_TIME_0_2.sub("", folder)
    return config, folder, migrated_overrides(map(str, job["overrides"]), config)


def migrated_overrides(overrides: Iterable[str], config: Config) -> tuple[str, ...]:
    """A stored command, with the keys that its `migrated` config has."""
    known, words = {"sampler", *flatten(config)}, []
    for word in overrides:
        key, equals, value = word.partition("=")
        new = "sampler" if key == "labels.sampler" else _current_key(key)
        words.append(f"{new}{equals}{value}" if new in known and key not in known else word)
    return tuple(words)


def _from_format_1(config: Config) -> Config:
    """The sampler becomes a part. `given` is None: 0.1 did not record what the user had set."""
    config = _renamed_classes(config, NAMES_0_1)
    name = select(config, "labels.sampler") or "uniform"
    if "sampler" in config["labels"]:
        config["labels"]["sampler"] = {"_ref_": "sampler"}
    own, shortlist = (
        cls and {"_target_": f"rlhf_lab.queries.samplers.{cls}"} for cls in SAMPLERS_0_1[name]
    )
    config["sampler"] = (own or {}) | ({"shortlist": shortlist} if shortlist else {})
    config["choices"]["sampler"] = name
    return config | {"given": None}


def _from_format_2(config: Config) -> Config:
    """Release 0.2 stored 0.1's keys as they came, and wired them each time that it built a part."""
    config.pop("reward_network", None)  # it only filled in `reward_model.net._target_`
    return with_settings_of_0_2(wired(_renamed_classes(config, NAMES_0_2)))


def with_settings_of_0_2(config: Config) -> Config:
    """Writes out what its parts did, where their defaults have changed since."""
    for path, settings in SETTINGS_0_2.items():
        if is_part(node := select(config, path)):
            with suppress(LabError):  # a saved network loads without the user's other modules
                taken = parameters(target(node, path))
                node.update({key: value for key, value in settings.items() if key in taken} | node)
    return config


STEPS = {1: _from_format_1, 2: _from_format_2}


def _renamed_classes(value: Any, names: dict[str, str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _renamed_classes(inner, names, name) for name, inner in value.items()}
    if key == "_target_":
        for old, new in names.items():
            if f"{value}.".startswith(f"rlhf_lab.{old}."):
                return value.replace(old, new, 1)
    return value


def _current_key(key: str) -> str:
    outer, _, last = key.rpartition(".")
    if outer == "reward_model" and last in MOVED_KEYS:
        outer = f"{outer}.{MOVED_KEYS[last]}"
    return f"{outer}.{RENAMED.get(last, last)}"
