"""Hydra's composition, with the rules that its defaults lists cannot state.

- An option with no file in `conf/tuned` inherits that of the option that it builds on.
- A built-in experiment's settings for a group apply only to options that have them all, so that
  any method runs under any paper's preset.
- What the user named is recorded, so that a repeated command is known after our defaults change.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product
from typing import Any, cast

from hydra._internal import hydra as hydra_module
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, IConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf, open_dict

from rlhf_lab.config.keys import CONF, GROUPS
from rlhf_lab.core.nodes import Config, flatten

# Each folder of `conf/tuned`, and the two groups whose options name a file in it.
TUNED = {
    "annotator": ("annotator", "reward_model"),
    "algo": ("env", "algo"),
    "reward_model": ("env", "reward_model"),
    "learner": ("algo", "reward_model"),
    "steps": ("annotator", "env"),
}
SWAPPABLE = ("algo", "reward_model", "noise_model")  # under an experiment


def _task_default(name: str, *, _root_: DictConfig) -> float:
    """`${task_default:NAME}` in a config: a setting that suits `env.id`'s horizon and sizes."""
    env = cast(Config, OmegaConf.to_container(_root_.env, resolve=True))
    settings = [str(env.get("id")), env.get("episode_steps"), env.get("kwargs")]
    return _task_defaults(json.dumps(settings, default=str))[name]


@cache
def _task_defaults(settings: str) -> dict[str, float]:
    from rlhf_lab.envs.task_defaults import measure, task_defaults  # Gymnasium is slow to import

    return task_defaults(*measure(*json.loads(settings)))


OmegaConf.register_new_resolver("task_default", _task_default, replace=True)


@contextmanager
def own_loader() -> Iterator[None]:
    """Hydra has no setting for its loader."""
    hydra_module.ConfigLoaderImpl = Loader  # type: ignore[misc]
    try:
        yield
    finally:
        hydra_module.ConfigLoaderImpl = ConfigLoaderImpl  # type: ignore[misc]


class Loader(ConfigLoaderImpl):
    def _load_configuration_impl(self, *args: Any, **kwargs: Any) -> DictConfig:
        self.known: set[str] = set()  # the keys that the files so far have set
        self.keys_of: dict[str, set[str]] = {}  # by file
        self.given: dict[str, set[str]] = {"keys": set(), "presets": set()}
        self.heirs: set[str] = set()  # the files of options that inherit their tuning
        self.warnings: list[str] = []
        cfg = super()._load_configuration_impl(*args, **kwargs)
        with open_dict(cfg.hydra.runtime):
            cfg.hydra.runtime.given = {name: sorted(some) for name, some in self.given.items()}
            cfg.hydra.runtime.warnings = self.warnings
        return cfg

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        parsed, repo = super()._parse_overrides_and_create_caching_repo(config_name, overrides)
        self.config_name, self.overrides = config_name, parsed
        return parsed, repo

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        self.listed = {default.config_path for default in defaults}
        if inherited := self._inherited_tuning(defaults, repo):
            overrides = [*self.overrides, *OverridesParser.create().parse_overrides(inherited)]
            defaults = create_defaults_list(repo, self.config_name, overrides, True, True).defaults
        cfg = super()._compose_config_from_defaults_list(defaults, repo)
        for override in self.overrides:
            key = override.key_or_group
            if key.startswith("tuned/"):
                self.given["presets"].add(str(override.input_line))
            elif not (override.is_hydra_override() or _picks_an_option(override)):
                self.given["keys"] |= {*flatten({key: override.value()})}
                if override.is_add() and "." in key:  # a later release may have added that key
                    override.type = OverrideType.FORCE_ADD
        return cfg

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        loaded, name = super()._load_single_config(default, repo), str(default.config_path)
        if name.startswith("hydra/"):
            return loaded
        cfg = cast(DictConfig, loaded.config)
        if not _is_ours(name):
            self.given["keys"] |= {*_flat(cfg)}
        elif name.startswith("experiment/"):
            self._drop_unsuitable(cfg)
        elif name not in self.listed:
            self._drop_keys_that_heirs_set(cfg)
        if default.parent and _is_ours(name) and not _is_ours(default.parent):
            self.given["presets"].add(name)
        if name.startswith("experiment/") and not str(default.parent).startswith("experiment/"):
            self.given["presets"].add(name)
        self.keys_of[name] = {*_flat(cfg)}
        self.known |= self.keys_of[name]
        return loaded

    def _inherited_tuning(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> list[str]:
        """Overrides that pick the nearest base's tuned file, for options with none of their own."""
        names = [str(default.config_path) for default in reversed(defaults)]
        named, overrides = {override.key_or_group for override in self.overrides}, []
        for folder, groups in TUNED.items():
            if f"tuned/{folder}" in named or any(n.startswith(f"tuned/{folder}/") for n in names):
                continue
            outers, inners = (_lineage(group, names) for group in groups)
            for outer, inner in product(outers, inners):
                if repo.config_exists(f"tuned/{folder}/{outer}/{inner}"):
                    overrides.append(f"tuned/{folder}={outer}/{inner}")
                    self.heirs |= {f"{groups[1]}/{heir}" for heir in inners[: inners.index(inner)]}
                    break
        return overrides

    def _drop_keys_that_heirs_set(self, tuning: DictConfig) -> None:
        """Inherited tuning gives way to whatever the heir sets itself."""
        for name, keys in self.keys_of.items():
            if name in self.heirs or not _is_ours(name):
                for key in keys & _flat(tuning).keys():
                    outer, _, last = key.rpartition(".")
                    del (OmegaConf.select(tuning, outer) if outer else tuning)[last]

    def _drop_unsuitable(self, experiment: DictConfig) -> None:
        for group in SWAPPABLE:
            if {key for key in _flat(experiment) if key.startswith(f"{group}.")} - self.known:
                del experiment[group]
                note = f"The experiment has settings for another {group}, which are left out."
                self.warnings += [] if note in self.warnings else [note]


def _picks_an_option(override: Override) -> bool:
    is_group = override.key_or_group in (*GROUPS, "experiment")
    return is_group and not isinstance(override.value(), dict)


def _lineage(group: str, names: list[str]) -> list[str]:
    """The chosen option, and then those that it builds on."""
    options = [name.removeprefix(f"{group}/") for name in names if name.startswith(f"{group}/")]
    ours = [at for at, option in enumerate(options) if _is_ours(f"{group}/{option}")]
    # Our own environments share bases, such as `gym`, whose tuning is not theirs.
    return options[: ours[0] + 1] if group == "env" and ours else options


def _is_ours(name: str) -> bool:
    return (CONF / f"{name.removesuffix('.yaml')}.yaml").is_file()


def _flat(cfg: DictConfig) -> Config:
    plain = cast(Config, OmegaConf.to_container(cfg))
    flat = flatten({key: value for key, value in plain.items() if key != "hydra"})
    return {k: v for k, v in flat.items() if v != {} and k.rpartition(".")[2] != "defaults"}
