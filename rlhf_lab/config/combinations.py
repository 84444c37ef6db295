"""Which parts go with which environment. The table in the docs comes from these rules."""

from collections.abc import Sequence
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import Config, is_part, is_ref, locate, select, settings_of, takes, target
from rlhf_lab.core.spec import TRAITS

LEARNERS = ("algo", "reward_model")  # every other part is one that these ask for


def expected_traits(config: Config) -> set[str]:
    """The most that the environment can have, known before any data or model is loaded."""
    env: Any = target(config["env"], "env")
    if env.preview is None:
        return TRAITS[env.task] - env.lacks
    return locate(env.preview)(**settings_of(config["env"])).traits


def check_combination(config: Config, traits: set[str], groups: Sequence[str] = LEARNERS) -> None:
    for name in groups:
        _check_needs(config, name, traits)
    if groups == LEARNERS:
        algo, reward = (target(config[name], name) for name in LEARNERS)
        if getattr(algo, "needs_labels", False) and not hasattr(reward, "fit_epoch"):
            raise LabError(
                f"algo={config['choices']['algo']} needs a reward model that learns from labels. "
                "Use reward_model=adaptive."
            )


def _check_needs(config: Config, path: str, traits: set[str]) -> None:
    """Refuse a part that does not suit the environment, or that asks for one that does not."""
    node = select(config, path)
    cls = target(node, path)
    task = target(config["env"], "env").task  # type: ignore[attr-defined]
    if task not in getattr(cls, "tasks", (task,)) and task != "chat":  # which builds no network
        name = config["choices"].get("reward_net")
        raise LabError(f"reward_net={name} is for another kind of task. Leave reward_net= out.")
    needs = dict(getattr(cls, "needs", {}))
    for setting, more in getattr(cls, "needs_with", {}).items():
        needs |= more if node.get(setting) else {}
    for trait, advice in needs.items():
        if trait not in traits:
            group = path.split(".")[0]
            advice = getattr(target(config["env"], "env"), "advice", {}).get(group, advice)
            raise LabError(
                f"{group}={config['choices'].get(group)} needs {trait}, "
                f"which this environment does not have. {advice}"
            )
    inner = [f"{path}.{key}" for key, value in node.items() if is_part(value)]
    outer = [v["_ref_"] for key, v in node.items() if is_ref(v) and takes(cls, key, v)]
    for other in inner + outer:
        if is_part(select(config, other)):
            _check_needs(config, other, traits)
