"""Release 0.1 filled a constructor's arguments by name. This writes that out in a stored config.

A part could take a setting that its parent left over, a part beside it, or a top-level part.
"""

from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import (
    GROUND_TRUTH,
    PROVIDED,
    Config,
    is_part,
    parameters,
    parts_of,
    select,
    settings_of,
    target,
)

# Arguments of constructors, and so the last word of config keys too.
RENAMED = {
    "buffer_steps": "buffer_size",
    "clip": "clip_range",
    "copies": "num_envs",
    "entropy_weight": "ent_coef",
    "kl_weight": "kl_coef",
    "label_margin": "label_smoothing",
    "lam": "gae_lambda",
    "ledger": "ground_truth",
    "max_passes": "max_epochs",
    "min_passes": "min_epochs",
    "random_steps": "learning_starts",
    "rollout": "n_steps",
    "threshold_decay_passes": "threshold_decay_epochs",
    "value_weight": "vf_coef",
}
_OLD = {new: old for old, new in RENAMED.items()}
_CHILDREN = {
    "trainer": """lr lr_warmup weight_decay penalty batch_size max_passes min_passes max_updates
        stop_accuracy max_grad_norm label_margin""",
    "denoiser": """threshold_beta_init threshold_beta_min threshold_decay_passes threshold_variance
        flipping_tau trust_sample label_flipping estimate io smoothing""",
    "augmentation": """crop_share unlabelled_ratio unlabelled_batch_size confidence
        unlabelled_weight""",
    "bonus": "bonus_weight bonus_decay",
    "net": "value alpha",
}
# Keys that were on `reward_model`, each with the part that has it now.
MOVED_KEYS = {key: part for part, keys in _CHILDREN.items() for key in keys.split()}
# The defaults of 0.1's trainer, which were not those of its configs.
TRAINER_DEFAULTS: dict[str, Any] = {"weight_decay": 0.0, "max_epochs": 20, "max_updates": None}
# By part: settings that 0.1 lacked, and whose defaults do not behave as it did.
OLD_BEHAVIOUR: dict[str, dict[str, Any]] = {
    "encoder": {"reward_format": "pair"},
    "env": {"judge_format": "pair"},
    "reward_model.trainer": {"lr_warmup_unit": "update"},
}


def wired(config: Config) -> Config:
    top = {name: name for name in parts_of(config)} | {"reward_net": "reward_model.net"}
    for name, node in parts_of(config).items():
        _wire(node, name, {}, top, top)
    for path, settings in OLD_BEHAVIOUR.items() if config["given"] is None else ():
        if is_part(node := select(config, path)):
            for key in settings.keys() & parameters(_class(node, path)).keys():
                node.setdefault(key, settings[key])
    return config


def _wire(node: Config, path: str, left_over: Config, at_hand: Config, top: Config) -> None:
    """`at_hand` and `top` map an argument's name to the path of the part that it would get."""
    cls = _class(node, path)
    wanted = parameters(cls)
    for old in wanted.keys() & RENAMED.keys():  # it passes that on to a base of ours
        wanted.pop(RENAMED[old], None)
    _rename(node, wanted)
    if path == "reward_model.trainer" and "net" not in node:  # so it is not from today's preset
        unset = TRAINER_DEFAULTS.keys() - {RENAMED.get(key, key) for key in left_over}
        left_over = left_over | {key: TRAINER_DEFAULTS[key] for key in unset if _is_ours(cls)}
    for name in wanted:
        if name in node or name in PROVIDED:
            continue
        if spelled := [key for key in (name, _OLD.get(name)) if key in left_over]:
            node[name] = left_over[spelled[0]]
        elif RENAMED.get(name, name) == GROUND_TRUTH and _may_see_true_rewards(cls):
            node[name] = {"_ref_": GROUND_TRUTH}
        elif at_hand.get(name, path) != path:
            node[name] = {"_ref_": at_hand[name]}

    parts = parts_of(node)
    unused = {key: value for key, value in settings_of(node).items() if key not in wanted}
    beside = {key: f"{path}.{key}" for key in parts}
    stated = {key for part in parts.values() for key in part}
    for key, part in parts.items():
        _wire(part, beside[key], unused, top | beside, top)
    for key in unused.keys() - {"threshold_alpha"}:
        takers = [part for part in parts.values() if part.keys() & {key, RENAMED.get(key)}]
        moved = key in RENAMED or (path == "reward_model" and key in MOVED_KEYS)
        users = key not in stated and not any(map(_is_built_in, takers))
        if takers and (moved or users):  # the rest are shorthands today, as `noise_model.rate` is
            del node[key]


def _class(node: Config, path: str) -> type:
    """A saved network loads even where the user's other modules are absent, or not trusted."""
    try:
        return target(node, path)
    except LabError:
        return object


def _rename(node: Config, wanted: dict[str, Any]) -> None:
    """To the spelling that this class has. Where the node has both, the new one is current."""
    for old, new in RENAMED.items():
        if old in wanted and new in node:
            node[old] = node.pop(new)
        elif new in wanted and old in node:
            node.setdefault(new, node.pop(old))


def _may_see_true_rewards(cls: type) -> bool:
    from rlhf_lab.core.parts import Annotator, RewardModel

    return issubclass(cls, Annotator | RewardModel)


def _is_built_in(node: Config) -> bool:
    return str(node["_target_"]).startswith("rlhf_lab.")


def _is_ours(cls: type) -> bool:
    """Whether its constructor is."""
    return getattr(cls.__init__, "__module__", "").startswith("rlhf_lab.")  # type: ignore[misc]
