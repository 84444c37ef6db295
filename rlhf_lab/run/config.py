"""Where the configs are, how they are composed, and how two of them compare."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlhf_lab.core.errors import LabError, first_line

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the configs inside the package; a checkout keeps them beside it.
CONF = (
    _PACKAGE / "conf" if (_PACKAGE / "conf" / "config.yaml").is_file() else _PACKAGE.parent / "conf"
)
GROUPS = ("reward_model", "algo", "env", "noise_model", "annotator")

Config = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """A run as the user asked for it."""

    config: Config  # resolved; `choices` names the option picked in each group
    folder: Path
    overrides: tuple[str, ...] = ()
    sweep: str | None = None

    @classmethod
    def from_hydra(cls, cfg: DictConfig, hydra: DictConfig, folder: str) -> "Request":
        try:
            config = cast(Config, OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True))
        except MissingMandatoryValue as error:
            raise LabError(f"{error.full_key} needs a value: add {error.full_key}=...") from error
        except OmegaConfBaseException as error:
            raise LabError(f"{error.full_key}: {first_line(error)}") from error
        overrides = tuple(hydra.overrides.task)
        config["choices"] = {group: hydra.runtime.choices.get(group) for group in GROUPS}
        for key, _, value in (override.partition("=") for override in overrides):
            if key in GROUPS and value.startswith("["):  # Hydra records only a list's first option
                config["choices"][key] = "+".join(map(str.strip, value.strip("[]").split(",")))
        sweep = Path(hydra.sweep.dir) if "num" in hydra.job else None
        name = "/".join(sweep.resolve().parts[-2:]) if sweep else None
        return cls(config, Path(folder).resolve(), overrides, name)

    @property
    def overridden_keys(self) -> list[str]:
        return [override.partition("=")[0].lstrip("+~") for override in self.overrides]


def compose_request(overrides: Sequence[str]) -> Request:
    """What the command line would make of these overrides."""
    if isinstance(overrides, str):
        raise LabError(f"Overrides go in a list, such as {overrides.split()}.")
    try:
        with _own_hydra():
            cfg = compose("config", plain(overrides), return_hydra_config=True)
    except HydraException as error:
        raise LabError(explain(error)) from error
    task = OmegaConf.masked_copy(cfg, [str(key) for key in cfg if key != "hydra"])
    return Request.from_hydra(task, cfg.hydra, cfg.hydra.run.dir)


def plain(words: Sequence[str]) -> list[str]:
    """Hydra's users write +experiment=NAME out of habit, which here would be a second one."""
    return [word[1:] if word.startswith("+experiment=") else word for word in words]


def explain(error: HydraException) -> str:
    """Hydra's message, without the advice that leads a user with a typo astray."""
    message = str(error).split("Config search path:")[0].strip()
    if message.startswith("Could not override '") and "To append" in message:
        key = message.split("'")[1]
        if key == "noise_model.rate":
            return (
                "noise_model.rate has no meaning for this noise model, which is none where labels "
                "come from files. To flip labels at that rate, add noise_model=flip."
            )
        return f"There is no setting {key} in this config. Add --cfg job to list those there are."
    return "\n".join(line for line in message.splitlines() if line.strip())


def flatten(config: Config, prefix: str = "") -> Config:
    flat: Config = {}
    for key, value in config.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def differing_keys(first: Config, second: Config) -> list[str]:
    """Where a group's choice differs, the group alone is named."""
    groups = [group for group in GROUPS if first["choices"][group] != second["choices"][group]]
    a, b, absent = flatten(first), flatten(second), object()
    keys = [key for key in a | b if a.get(key, absent) != b.get(key, absent)]
    return groups + [key for key in keys if key.split(".")[0] not in (*groups, "choices")]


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
