"""Checks a config against the signatures of the classes it names, before anything is built."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rlhf_lab.config.combinations import check_combination, expected_traits
from rlhf_lab.config.keys import OPTIONAL_PARTS, PARTS
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import (
    PROVIDED,
    Config,
    annotations,
    flatten,
    is_part,
    parameters,
    parts_of,
    select,
    settings_of,
    takes,
    target,
)
from rlhf_lab.core.settings import Count, Natural, NonNegative

STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class EvalSettings(BaseModel):
    model_config = STRICT
    episodes: Count | None
    times: Natural
    interim_episodes: Count
    greedy: bool
    labels: Count | None


class WandbSettings(BaseModel):
    model_config = STRICT
    mode: Literal["auto", "online", "offline", "disabled"]
    project: Annotated[str, Field(pattern=r"^[^/\\#?%:]{1,128}$")]
    entity: str | None
    group: str | None
    name: str | None
    video: bool = True
    artifact: bool = False
    text: bool = False

    @classmethod
    def checked(cls, **given: str | None) -> "WandbSettings":
        """For the commands that have no config."""
        try:
            return cls.model_validate(
                dict.fromkeys(["entity", "group", "name"]) | {"mode": "auto"} | given
            )
        except ValidationError:
            raise LabError(
                "A W&B project's name has 1 to 128 characters, and no / \\ # ? % or :."
            ) from None


class InitSettings(BaseModel):
    model_config = STRICT
    policy: str | None = None
    reward: str | None = None


class RunSettings(BaseModel):
    """The keys that belong to no part."""

    model_config = STRICT
    seed: Natural
    device: str
    tf32: bool = False
    bfloat16: bool = False
    compile: bool | Literal["auto"] = False
    deterministic: bool = False
    threads: Count | None
    steps: Count | None  # None, for env=chat: as many as its epochs take
    resume: str | None
    checkpoint_seconds: NonNegative | None
    init: InitSettings = InitSettings()
    eval: EvalSettings
    wandb: WandbSettings
    choices: dict[str, str | None]  # the option picked in each group
    given: dict[str, list[str]] | None = None  # the keys and presets that the user named


def check(config: Config) -> RunSettings:
    for name in PARTS:
        if not is_part(config.get(name)) and (name in config or name not in OPTIONAL_PARTS):
            raise LabError(f"{name} must be a config with a _target_, not {config.get(name)!r}.")
    algo = target(config["algo"], "algo")
    idle_policy = "policy" in parts_of(config["algo"]).keys() - parameters(algo)
    if idle_policy or getattr(algo, "needs_labels", False):
        # The task and the algorithm set each other's keys. If they do not go together, say that.
        check_combination(config, expected_traits(config), ["algo"])
    for name in PARTS:
        if name in config:
            check_part(config, name)
    return check_settings(config)


def check_settings(config: Config) -> RunSettings:
    try:
        return RunSettings(**{key: value for key, value in config.items() if key not in PARTS})
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise LabError(f"There is no setting {key}.") from None
        value = "" if problem["type"] == "missing" else f"={problem['input']}"
        raise LabError(f"{key}{value}: {problem['msg']}.") from None


def check_part(config: Config, path: str) -> None:
    """A part's settings against its constructor's annotations, and then the parts inside it."""
    node, (outer, _, _) = select(config, path), path.rpartition(".")
    cls, parts = target(node, path), parts_of(node)
    hints = {name: hint for name, hint in annotations(cls).items() if name not in PROVIDED}
    shorthand = settings_of(select(config, outer)) if outer else {}
    for key, value in settings_of(node).items():
        if key in hints:
            owner = outer if key in shorthand and str(shorthand[key]) == str(value) else path
            _check_value(f"{owner}.{key}", value, hints[key])
        elif not any(key in part for part in parts.values()):  # it is no shorthand either
            known = [*hints, *(f"{name}.{own}" for name, part in parts.items() for own in part)]
            known += [own for own in node if any(own in part for part in parts.values())]
            advice = _suggestion(key, known)
            if not cls.__module__.startswith("rlhf_lab."):
                advice += f" {cls.__name__} does not take it. Is it from the option you build on?"
            raise LabError(f"There is no setting {path}.{key}.{advice}")
    wanted = {value for key, value in flatten(config).items() if key.endswith("._ref_")}
    for key, part in parts.items():
        if not takes(cls, key, part) and f"{path}.{key}" not in wanted:
            raise LabError(f"Nothing takes the part {path}.{key}.{_suggestion(key, hints)}")
        check_part(config, f"{path}.{key}")


def _check_value(key: str, value: Any, hint: Any) -> None:
    try:
        TypeAdapter(
            hint, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        ).validate_python(value, strict=True)
    except ValidationError as error:
        raise LabError(f"{key}={value}: {error.errors()[0]['msg']}.") from None


def _suggestion(word: str, known: Iterable[str]) -> str:
    by_name = {key.rpartition(".")[2]: key for key in sorted(known, key=len, reverse=True)}
    close = difflib.get_close_matches(word, by_name, 1)
    return f" Did you mean {by_name[close[0]]}?" if close else ""
