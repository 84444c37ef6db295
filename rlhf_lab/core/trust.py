"""What a config may import, build and contact. A stored one may come from a stranger.

Allowed is what the caller's own config names in this process, and what `RLHF_LAB_TRUST` lists.
A module that is already imported needs neither, for a subclass of our bases or an environment.
"""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from rlhf_lab.core.errors import LabError

VARIABLE = "RLHF_LAB_TRUST"
# By name, since most of them lie in higher layers.
BASES = {
    *(f"rlhf_lab.core.parts.{name}" for name in ("Part", "Policy", "RewardNet")),
    "rlhf_lab.data.mapping.Mapping",
    "rlhf_lab.envs.dialogue.model_rewards.ModelRewards",
    "rlhf_lab.envs.dialogue.pretraining.Pretraining",
    "rlhf_lab.text.answerer.Answerer",
    "rlhf_lab.text.encoder.EncoderChoice",
}
# Among a chat run's `trainer_args`.
RISKY_ARGUMENTS = ("trust_remote_code", "push_to_hub")

_own: set[str] = set()


class Need(NamedTuple):
    name: str  # exactly what the config names
    entry: str  # what a user would list: its module, or else the name
    action: str
    harmless: bool = False


def allow(flat: Mapping[str, Any]) -> None:
    """For a config that the caller wrote, by dotted keys."""
    _own.update(need.name for need in _needs(flat))
    _own.update(str(value) for key, value in flat.items() if key.endswith("_target_"))


def check_allowed(flat: Mapping[str, Any]) -> None:
    refused = [need for need in _needs(flat) if not (need.harmless or _is_allowed(need))]
    if refused:
        actions = ", ".join(dict.fromkeys(need.action for need in refused))
        raise LabError(
            f"This stored config would {actions}. If you trust whoever made it, allow that with "
            f"{_setting([need.entry for need in refused])}"
        )


def check_class(name: str, cls: type) -> None:
    """Any other class could do harm with the arguments that a config gives it."""
    bases = {f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__}
    if not bases & BASES and name not in {*_own, *_listed()}:
        raise LabError(
            f"This stored config would build {name}, which is no subclass of rlhf_lab's base "
            f"classes. If that class is your own, allow it with {_setting([name])}"
        )


def command_prefix(flat: Mapping[str, Any]) -> str:
    """What a later command needs before it, to open this config."""
    names = [need.name for need in _needs(flat)]
    return f"{_setting(names)} " if names else ""


def _needs(flat: Mapping[str, Any]) -> Iterator[Need]:
    for key, value in flat.items():
        last, name = key.rpartition(".")[2], str(value)
        module = name.rpartition(":" if ":" in name else ".")[0] or name
        if last == "_target_" and not name.startswith("rlhf_lab."):
            yield Need(name, module, f"import {module}", module in sys.modules)
        elif last == "id" and ":" in name:  # Gymnasium imports what comes before it
            yield Need(module, module, f"import {module}", module in sys.modules)
        elif last == "function" and value:
            yield Need(name, module, f"call {name}")
        elif last in ("url", "judge_url") and value:
            host = urlsplit(name).netloc or name
            yield Need(host, host, f"send texts and your API key to {host}")
        elif last in RISKY_ARGUMENTS and value:
            yield Need(last, last, f"set {last}")


def _is_allowed(need: Need) -> bool:
    """A package stands for its modules, but a host for no other."""
    listed = _listed()
    is_code = need.action.startswith(("import", "call"))
    within = is_code and any(f"{need.entry}.".startswith(f"{one}.") for one in listed)
    return within or need.name in {*_own, *listed}


def _listed() -> list[str]:
    return [name.strip() for name in os.environ.get(VARIABLE, "").split(",") if name.strip()]


def _setting(names: list[str]) -> str:
    return f"{VARIABLE}={shlex.quote(','.join(dict.fromkeys([*_listed(), *names])))}"
