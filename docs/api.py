"""The API page, from the docstrings of what a user calls or subclasses."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlhf_lab.core.nodes import locate

PAGE = Path(__file__).with_name("api.md")
OPENING = """# API

<!-- Written by docs/generate.py. -->

These names are kept from release to release, or else the [changelog](../CHANGELOG.md) says how to
upgrade. A built-in part is reached through its option in the [config reference](config.md).
[Extending](extending.md) shows how to use the base classes."""
SECTIONS = {
    "Entry points": """train report audit rank fit_reward load_reward load_policy Preferences
        LearnedRewardWrapper LabError""",
    "Results": "api.FittedReward auditing.findings.Findings ranking.result.Ranking "
    "engine.folder.Result",
    "TRL": "integrations.trl.RobustDPOTrainer integrations.trl.RobustRewardTrainer",
    "Base classes": """core.parts.Part denoisers.base.Denoiser queries.samplers.QuerySampler
        noise.base.Noise core.parts.Algo core.parts.OfflineAlgo core.parts.Policy core.parts.Env
        core.parts.DatasetEnv core.parts.RewardModel core.parts.Annotator
        core.preference_model.PreferenceModel""",
    "What parts are given": """core.records.Labels core.records.Segments core.records.Transitions
        denoisers.base.Verdict denoisers.base.MovingAverage denoisers.base.cross_entropy
        noise.base.flip core.rng.Stream""",
}
# A user never calls these constructors.
RECEIVED = ("FittedReward", "Findings", "Ranking", "Result", "Preferences", "Stream")
# Where a class has other methods, which are for the package itself.
METHODS = {"Preferences": ("from_arrays", "load"), "Verdict": (), "Segments": ()}
METHODS["Ranking"] = ("win_rate",)
METHODS["Stream"] = ("uniform", "normal", "integers", "permutation", "choice", "seed")


def page() -> str:
    blocks = [OPENING]
    for title, names in SECTIONS.items():
        blocks += [f"## {title}", *(block for name in names.split() for block in _entry(name))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _entry(path: str) -> Iterator[str]:
    found = locate(f"rlhf_lab.{path}")
    name = found.__name__
    yield f"### {name}"
    yield f"`rlhf_lab.{path}{'' if name in RECEIVED else _signature(found)}`"
    yield from _prose(found.__doc__ or "", arguments=name not in RECEIVED)
    if isinstance(found, type) and not path.startswith("integrations.trl"):
        for own in METHODS.get(name, vars(found)):
            method = getattr(found, own, None)
            told = (
                name in METHODS or method.__doc__ or getattr(method, "__isabstractmethod__", False)
            )
            if inspect.isfunction(method) and told and method.__name__ == own.lstrip("_"):
                yield f"#### `{name}.{own}{_signature(method)}`"
                yield from _prose(method.__doc__ or "")


def _signature(found: Any) -> str:
    """Names and defaults alone: the annotations would bury them."""
    function = inspect.getattr_static(found, "__init__") if isinstance(found, type) else found
    if not inspect.isfunction(function) or not function.__module__.startswith("rlhf_lab"):
        return ""
    shown = []
    for own in inspect.signature(function).parameters.values():
        plain = isinstance(own.default, int | float | str | tuple | None)
        default = own.default if plain or own.default is own.empty else "..."
        shown += [own.replace(annotation=own.empty, default=default)] * (own.name != "self")
    return str(inspect.Signature(shown))


def _prose(docstring: str, arguments: bool = True) -> Iterator[str]:
    """Google's style, as Markdown."""
    text, *rest = re.split(
        r"^(Example|Args|Attributes|Returns):\n", inspect.cleandoc(docstring), flags=re.M
    )
    yield text.strip()
    for heading, body in zip(rest[::2], map(textwrap.dedent, rest[1::2]), strict=True):
        if heading == "Args" and not arguments:
            continue
        if heading in ("Args", "Attributes"):
            items = (" ".join(item.split()) for item in re.split(r"\n(?=\S)", body.strip()))
            yield "\n".join(re.sub(r"^([\w*, ]+):", r"- `\1`:", item) for item in items)
        elif heading == "Example":
            fenced = body if "`" in body else f"```\n{body.strip()}\n```"
            yield f"Example:\n\n{fenced.strip()}" if "```" in fenced else f"Example: {body.strip()}"
        else:
            yield f"Returns: {body.strip()}"
