"""A config as plain data, and the classes that its nodes name.

A node with a `_target_` is a part, and its other keys are that class's arguments. An argument
`{_ref_: path}` is the part at that path of the config.
"""

import importlib
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any, get_type_hints

from rlhf_lab.core import trust
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import allow_local_modules

Config = dict[str, Any]
PROVIDED = ("spec", "rng")  # arguments that come from the run, never from the config
GROUND_TRUTH = "ground_truth"  # a path that a `_ref_` can name, though it is in no config


def is_part(value: Any) -> bool:
    return isinstance(value, dict) and "_target_" in value


def is_ref(value: Any) -> bool:
    return isinstance(value, dict) and "_ref_" in value and not is_part(value)


def parts_of(node: Config) -> dict[str, Config]:
    return {key: value for key, value in node.items() if is_part(value)}


def settings_of(node: Config) -> Config:
    return {k: v for k, v in node.items() if k != "_target_" and not (is_part(v) or is_ref(v))}


def select(config: Config, path: str) -> Any:
    """The value at a dotted path, or None."""
    found: Any = config
    for key in path.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return found


def flatten(config: Config, prefix: str = "") -> Config:
    flat: Config = {}
    for key, value in config.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def target(node: Config, path: str) -> type:
    """Every part is found through this, so it is where a stored config is held to its limits."""
    name = str(node["_target_"])
    trust.check_allowed(flatten(settings_of(node)) | {"_target_": name})
    if not name.startswith("rlhf_lab."):
        allow_local_modules()
    try:
        if not isinstance(found := locate(name), type):
            raise TypeError("it is not a class")
    except Exception as error:
        raise LabError(f"{path}._target_={name} cannot be loaded: {first_line(error)}") from error
    trust.check_class(name, found)
    return found


def locate(name: str) -> Any:
    """Imports `package.module.Name`, or a class nested in one."""
    owner, _, attribute = name.rpartition(".")
    try:
        found = importlib.import_module(owner or attribute)
    except ModuleNotFoundError as error:
        if error.name != owner or "." not in owner:
            raise
        if inspect.ismodule(found := locate(owner)):
            raise
    return getattr(found, attribute) if owner else found


def parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The constructor's named parameters, and with `**kwargs` those of its base too."""
    found: dict[str, inspect.Parameter] = {}
    for constructor in _constructors(cls):
        for own in list(inspect.signature(constructor).parameters.values())[1:]:
            if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
                found.setdefault(own.name, own)
    return found


def annotations(cls: type) -> dict[str, Any]:
    hints = ChainMap(*(get_type_hints(own, include_extras=True) for own in _constructors(cls)))
    return {name: hints.get(name, Any) for name in parameters(cls)}


def takes(cls: type, key: str, value: Any) -> bool:
    """Whether a key of its node is an argument of this class."""
    return key in parameters(cls) or (is_part(value) and getattr(cls, "takes_any_parts", False))


def _constructors(cls: type) -> Iterator[Callable[..., None]]:
    for base in cls.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            yield constructor
            kinds = [own.kind for own in inspect.signature(constructor).parameters.values()]
            if inspect.Parameter.VAR_KEYWORD not in kinds or "takes_any_parts" in vars(base):
                return
