"""Makes old modules importable, and adds the old names to each of our modules as it is imported."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any

from rlhf_lab.compat import bases, names

PACKAGE = "rlhf_lab."
_OLD_ARGUMENTS = {new: old for old, new in names.ARGUMENTS.items()}


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (short := name.removeprefix(PACKAGE)) == name or short.startswith("compat"):
            return None
        if short in names.MODULES or short in names.PACKAGES:
            return ModuleSpec(name, _OldModule(), is_package=short in names.PACKAGES)
        spec = PathFinder.find_spec(name, path)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _WithOldNames(name, str(spec.origin))
        return spec


class _OldModule(Loader):
    def exec_module(self, module: ModuleType) -> None:
        if new := names.MODULES.get(module.__name__.removeprefix(PACKAGE)):
            sys.modules[module.__name__] = importlib.import_module(PACKAGE + new)


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        found = vars(module)
        for name, value in list(found.items()):
            if getattr(value, "__module__", None) == module.__name__:
                if isinstance(value, type):
                    _add_to_class(value)
                elif isinstance(value, FunctionType):
                    found[name] = _with_old_arguments(value)
        elsewhere = names.ELSEWHERE.get(module.__name__.removeprefix(PACKAGE), {})
        for old, new in names.GLOBALS.items():
            if new in found and old not in elsewhere:
                found.setdefault(old, found[new])
        if elsewhere:
            found["__getattr__"] = functools.partial(_from_elsewhere, module.__name__, elsewhere)


def _from_elsewhere(module: str, elsewhere: dict[str, str], name: str) -> Any:
    if name not in elsewhere:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _imported(elsewhere[name])


def _imported(path: str) -> Any:
    home, _, name = path.rpartition(".")
    return getattr(importlib.import_module(PACKAGE + home), name)


class _Lost:
    """A method, property or class method that is imported when it is first used."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __get__(self, instance: Any, owner: type) -> Any:
        found = _imported(self.path)
        return found.__get__(instance, owner) if hasattr(found, "__get__") else found


def _add_to_class(cls: type) -> None:
    own = dict(vars(cls))
    attributes = dict(names.ATTRIBUTES.get(cls.__name__, {}))
    if isinstance(own.get("__init__"), FunctionType):
        attributes |= _renamed_arguments(own["__init__"])
    for old, new in attributes.items():
        setattr(cls, old, _forwarded(new))
    for name, value in own.items():
        if isinstance(value, FunctionType) and (new_one := _with_old_arguments(value)) is not value:
            setattr(cls, name, new_one)
    bases.restore(cls)
    if methods := {old: new for old, new in names.METHODS.items() if new in vars(cls)}:
        for old, new in methods.items():
            setattr(cls, old, vars(cls)[new])
        _honour_old_overrides(cls, methods)
    for name, path in names.LOST_METHODS.get(cls.__name__, {}).items():
        setattr(cls, name, _Lost(path))
    if cls.__name__ in names.WITHOUT_RNG:
        cls.__init__ = _ignoring_rng(cls.__init__)  # type: ignore[misc]
    if cls.__name__ == "Feedback":
        cls.__init__ = _with_sampler_names(cls.__init__)  # type: ignore[misc]


def _forwarded(name: str) -> property:
    return property(lambda self: getattr(self, name), lambda self, to: setattr(self, name, to))


def _honour_old_overrides(base: type, methods: dict[str, str]) -> None:
    """A subclass that overrides a method under its old name overrides the new one too."""

    def init_subclass(cls: type, **kwargs: Any) -> None:
        super(base, cls).__init_subclass__(**kwargs)  # type: ignore[arg-type]
        for old, new in methods.items():
            if old in vars(cls) and new not in vars(cls):
                setattr(cls, new, vars(cls)[old])

    base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment]


def _renamed_arguments(function: FunctionType) -> dict[str, str]:
    code = inspect.unwrap(function).__code__
    taken = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {_OLD_ARGUMENTS[name]: name for name in taken if name in _OLD_ARGUMENTS}


def _with_old_arguments(function: FunctionType) -> Callable[..., Any]:
    renamed = _renamed_arguments(function) | names.OWN_ARGUMENTS.get(function.__qualname__, {})
    if not renamed:
        return function

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{renamed.get(key, key): value for key, value in kwargs.items()})

    wrapper.old_arguments = renamed  # type: ignore[attr-defined]
    return wrapper


def _ignoring_rng(constructor: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(constructor)
    def wrapper(self: Any, *args: Any, rng: Any = None, **kwargs: Any) -> None:
        from rlhf_lab.core.rng import Stream

        constructor(self, *(one for one in args if not isinstance(one, Stream)), **kwargs)

    return wrapper


def _with_sampler_names(constructor: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(constructor)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        from rlhf_lab.compat.removed import sampler_named

        bound = inspect.signature(constructor).bind(*args, **kwargs)
        if isinstance(name := bound.arguments.get("sampler"), str):
            bound.arguments["sampler"] = sampler_named(name, bound.arguments["spec"])
        constructor(*bound.args, **bound.kwargs)

    return wrapper
