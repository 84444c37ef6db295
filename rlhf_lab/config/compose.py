"""From overrides to a request for a run."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlhf_lab.config.given import given, is_built_in
from rlhf_lab.config.keys import ADDRESS, CONF, GROUPS, as_override, is_within, key_of
from rlhf_lab.core import trust
from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import missing_extra
from rlhf_lab.core.nodes import Config, flatten, is_part, is_ref, parts_of, takes, target

CHOICES = (*GROUPS, "reward_net", "sampler")
SWAPPABLE = ("algo", "reward_model", "noise_model")  # under a paper's preset
PLUGINS = {  # each option's extra
    "launcher/joblib": "joblib",
    "launcher/submitit_local": "submitit",
    "launcher/submitit_slurm": "submitit",
    "launcher/ray": "ray",
    "sweeper/optuna": "optuna",
}
SWEEP = "This is a sweep. Start it from the command line, with rlhf-lab train -m."
NET_KEYS = "reward_net only picks a network. Its keys are under reward_model.net."
_HYDRA = threading.Lock()  # its state is global


@dataclass(frozen=True)
class Request:
    """A run as the user asked for it."""

    config: Config  # resolved; `choices` names the option picked in each group
    folder: Path
    overrides: tuple[str, ...] = ()
    sweep: str | None = None
    slot: int | None = None  # among the jobs that are running on this machine
    quiet: bool = False  # whether it shares the terminal with them
    warnings: tuple[str, ...] = ()  # about how its config was composed
    config_dirs: tuple[str, ...] = ()  # the user's own

    @classmethod
    def from_composed(cls, cfg: DictConfig, folder: str) -> "Request":
        task = OmegaConf.masked_copy(cfg, [str(key) for key in cfg if key != "hydra"])
        return cls.from_hydra(task, cfg.hydra, folder)

    @classmethod
    def from_hydra(cls, cfg: DictConfig, hydra: DictConfig, folder: str) -> "Request":
        try:
            config = cast(Config, OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True))
        except MissingMandatoryValue as error:
            raise LabError(f"{error.full_key} needs a value: add {error.full_key}=...") from error
        except OmegaConfBaseException as error:
            raise LabError(f"{error.full_key}: {first_line(error)}") from error
        if config.pop("reward_net", None) is not None:
            raise LabError(NET_KEYS)
        trust.allow(flatten(config))
        overrides = tuple(hydra.overrides.task)
        config["choices"] = {group: hydra.runtime.choices.get(group) for group in CHOICES}
        config["given"] = _given(hydra)
        for key, _, value in (override.partition("=") for override in overrides):
            if key in GROUPS and value.startswith("["):  # Hydra records only a list's first option
                config["choices"][key] = "+".join(map(str.strip, value.strip("[]").split(",")))
        sweep = sweep_name(Path(hydra.sweep.dir)) if "num" in hydra.job else None
        preset = is_built_in(f"experiment/{hydra.runtime.choices.get('experiment')}")
        warnings = tuple(_leave_out_unsuitable(config)) if preset else ()
        sources = hydra.runtime.config_sources
        own = tuple(one.path for one in sources if one.provider.endswith("command-line"))
        place = Path(folder).resolve()
        return cls(config, place, overrides, sweep, warnings=warnings, config_dirs=own)

    @property
    def overridden_keys(self) -> list[str]:
        return [*map(key_of, self.overrides)]


def _given(hydra: DictConfig) -> dict[str, list[str]]:
    parsed = OverridesParser.create().parse_overrides(list(hydra.overrides.task))
    overrides = {override.key_or_group: override.value() for override in parsed}
    files = [hydra.job.config_name]
    for group in *CHOICES, "experiment", "tuned/algo", "tuned/reward_model":
        option = overrides.get(group)
        options = option if isinstance(option, list) else [hydra.runtime.choices.get(group)]
        files += [f"{group}/{option}" for option in options if option]
    sources = hydra.runtime.config_sources
    return given(overrides, files, [Path(one.path) for one in sources if one.schema == "file"])


def _leave_out_unsuitable(config: Config) -> Iterator[str]:
    """Drops a preset's keys that the chosen options lack, so that any method runs under it."""
    for group in SWAPPABLE:
        with suppress(LabError):  # `check` names a class that cannot be loaded
            node = config[group]
            cls, parts = target(node, group), parts_of(node).values()
            for key, value in [*node.items()]:
                path = f"{group}.{key}"
                wiring = key == "_target_" or is_part(value) or is_ref(value)
                used = takes(cls, key, value) or any(key in part for part in parts)
                if not (wiring or used or any(is_within(k, path) for k in config["given"]["keys"])):
                    del node[key]
                    yield f"The experiment's {path} is for another {group}, and is left out."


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


def sweep_name(folder: Path) -> str:
    """Its W&B group: DATE/TIME, in the usual place."""
    return "/".join(folder.resolve().parts[-2:])


def compose_request(overrides: Sequence[str]) -> Request:
    """What the command line would make of these overrides."""
    if isinstance(overrides, str):
        raise LabError(f"Overrides go in a list, such as {overrides.split()}.")
    try:
        with _HYDRA, _own_hydra():
            cfg = compose(
                "config", plain(list(_without_flags(overrides))), return_hydra_config=True
            )
    except HydraException as error:
        raise LabError(SWEEP if "--multirun" in str(error) else explain(error)) from error
    if cfg.hydra.mode == RunMode.MULTIRUN:
        raise LabError(SWEEP)
    return Request.from_composed(cfg, cfg.hydra.run.dir)


def _without_flags(words: Sequence[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        flag, _, value = word.partition("=")
        if flag in ("--config-dir", "-cd"):
            folder = Path(value or next(rest, "")).expanduser().resolve()
            if not folder.is_dir():
                raise LabError(f"{flag} {folder} is not a folder.")
            yield f"hydra.searchpath=['file://{folder}']"
        elif flag in ("-m", "--multirun"):
            yield "hydra.mode=MULTIRUN"
        elif flag.startswith("-"):
            raise LabError(f"{flag} works only on the command line.")
        else:
            yield word


def plain(words: Sequence[str]) -> list[str]:
    """Hydra's users write +experiment=NAME out of habit, which here would be a second one."""
    words = [word[1:] if word.startswith("+experiment=") else word for word in words]
    if any(word.startswith("resume=") for word in words):  # Hydra knows nothing of that run's keys
        return [f"++{word}" if word.partition("=")[0] in ADDRESS else word for word in words]
    return words


def explain(error: HydraException) -> str:
    """Hydra's message, without the advice that leads a user with a typo astray."""
    message = str(error).split("Config search path:")[0].strip()
    for option, extra in PLUGINS.items():
        if f"Could not find 'hydra/{option}'" in message:
            return str(missing_extra(f"Hydra's {extra} plugin", extra))
    if isinstance(error, OverrideParseException):
        return _quoting_advice(error.override)
    if message.startswith("Could not override '") and "To append" in message:
        key = message.rpartition("+")[2].partition("=")[0]  # as it was typed
        if key == "noise_model.rate":
            return (
                "noise_model.rate has no meaning for this noise model, which is none where labels "
                "come from files. To flip labels at that rate, add noise_model=flip."
            )
        if key.startswith("reward_net."):
            return NET_KEYS
        return f"There is no setting {key} in this config. Add --cfg job to list those there are."
    message = message.replace(":\n\t", ": ").replace("\n\t", ", ")  # a list of options, on one line
    return "\n".join(line for line in message.splitlines() if line.strip())


def _quoting_advice(override: str) -> str:
    key, equals, value = override.partition("=")
    if not equals:
        return f"{override} is no setting. Write GROUP=OPTION or KEY=VALUE, with no spaces."
    return (
        f"Hydra cannot read {override}. If the value is text or a path, quote it for both the "
        f"shell and Hydra: {as_override(key, value)}"
    )


@contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be inside a Hydra application of their own."""
    state = GlobalHydra.instance()
    theirs = state.hydra
    state.clear()
    try:
        with initialize_config_dir(str(CONF), job_name="train", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs
